"""The manual says what the product does."""

import re
import tomllib
from pathlib import Path

import pytest

from docs.write_reference import PAGE, reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run: python docs/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def whole_definitions():
    """Each page's examples that hold definitions, which may build on those above them."""
    for page in PAGES:
        blocks = re.findall(r"```toml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        if whole := [block for block in blocks if re.match(r"\[(connections|jobs)\.[^.\]]+\]", block)]:
            yield pytest.param(whole, id=page.name)


@pytest.mark.parametrize("blocks", list(whole_definitions()))
def test_the_examples_apply(station, blocks):
    station.configure(scripts={"archive": ["archive"]})
    assert station.apply((ROOT / "examples" / "definitions.toml").read_text(encoding="utf-8")).status == 0
    for block in blocks:
        applied = station.apply(block)
        assert applied.status == 0, applied.err


def test_the_example_settings_are_valid_with_every_line_in_use(station):
    from datastation.settings import load_settings

    lines = (ROOT / "config.example.toml").read_text().splitlines()[1:]
    text = "\n".join(line.removeprefix("# ") for line in lines)
    (station.home / "config.toml").write_text(text)
    assert load_settings(station.home).model_fields_set == set(tomllib.loads(text))
