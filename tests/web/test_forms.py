"""The one renderer and parser, over every option of every model."""

from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal, get_args, get_origin

import pytest
from flask import render_template
from pydantic import BaseModel

from datastation.contracts.options import REQUIRED, Options, option
from datastation.contracts.registry import connector_class, connector_types
from datastation.contracts.secrets import STORED, Secret
from datastation.contracts.validation import Invalid, validated
from datastation.definitions.actions import ControlStep
from datastation.definitions.fields import Fields
from datastation.definitions.jobs import Job
from datastation.definitions.sources import source_model
from datastation.definitions.steps import step_model
from datastation.formats import format_class, format_types
from datastation.formats.base import Format
from datastation.web.forms import Posted, form_for
from datastation.web.forms.declared import options_of
from tests.support.forms import entries_in

PAGE = """{% import "editors/fields.html" as forms %}
{% call forms.form() %}{{ forms.fields(form.without()) }}{% endcall %}"""
AWKWARD = [
    "",
    " padded ",
    "\nfirst\n\nlast\n",
    "a\r\nb\r\n",
    "a\rb\nc",
    "\t",
    '<b a="1">&amp;</textarea>',
    "é😀",
    "007",
]
JOB_PARTS = {"steps": {"omitted": True}, "source": {"omitted": True}}  # each is among the models itself


def models():
    found = {"job": Job, "control step": ControlStep}
    for kind in connector_types():
        connector = connector_class(kind)
        found[f"{kind} connection"] = connector.connection_options
        for part, model in (("source", source_model), ("step", step_model)):
            with suppress(ValueError):
                found[f"{kind} {part}"] = model(connector)
    # Several kinds of file server have the very same options, and so the same form.
    return dict({repr(options_of(model)): (name, model) for name, model in found.items()}.values())


def example(declared, turn, texts):
    """A value of the option's type, which differs from turn to turn."""
    kind = declared.types[turn % len(declared.types)]
    if declared.zone:
        return ["America/Chicago", "Etc/GMT+5"][turn % 2]
    if kind is Format:
        name = format_types()[turn % len(format_types())]
        return document(format_class(name), turn, texts) | {"type": name}
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return document(kind, turn, texts)
    if get_origin(kind) is Literal:
        return get_args(kind)[turn % len(get_args(kind))]
    if get_origin(kind) is dict and get_args(kind)[1] is Any:
        return {"z": "ID", "a.b\\": {"c": {"d": "upper(Name)"}, "e": "'x'"}, "f": 1.5 if "" in texts else "1"}
    if get_origin(kind) in (dict, list):
        item = declared.item(get_args(kind)[-1], "")
        items = [example(item, turn + n, texts) for n in range(2)]
        return items if get_origin(kind) is list else dict(zip(("z", "a.b"), items, strict=True))
    if kind is Secret:
        return dict(STORED) if turn % 2 and "" in texts and len(declared.types) == 1 else {"env": "A_SECRET"}
    if Secret in declared.types:
        return "typed address"
    plain = {bool: turn % 2 == 0, int: turn + 2, float: turn + 0.5, timedelta: f"{turn + 91}m"}
    return plain.get(kind, texts[turn % len(texts)])


def document(model, turn, texts):
    options = {
        key: each for key, each in options_of(model).items() if model is not Job or key not in JOB_PARTS
    }
    return {key: example(each, turn, texts) for key, each in options.items()}


@pytest.fixture
def browse_form(web):
    page = web.app.jinja_env.from_string(PAGE)

    def browse_form(model, shown, saved, changes=None):
        """Draws a form of `shown`, and reads it back over `saved`."""
        hints = JOB_PARTS if model is Job else {}
        with web.app.test_request_context():
            html = render_template(page, form=form_for(model, shown, Posted(), hints))
        with web.app.test_request_context(method="POST", data=entries_in(html) | (changes or {})):
            return form_for(model, saved, Posted.from_request(), hints)

    return browse_form


def test_every_option_of_every_model_survives_being_opened_and_saved(browse_form):
    for name, model in models().items():
        for turn in range(max(len(AWKWARD), len(format_types()))):
            saved = document(model, turn, AWKWARD)
            assert repr(browse_form(model, saved, saved).entered) == repr(saved), name


def test_an_option_that_is_not_set_stays_so(browse_form):
    for name, model in models().items():
        assert browse_form(model, {}, {}).entered == {}, name


def _differences(wanted, entered, model):
    """A value that equals the option's default may be left out."""
    defaults = {key: each.default for key, each in options_of(model).items()}
    return {
        key: (value, entered.get(key))
        for key, value in wanted.items()
        if not _covers(entered.get(key, defaults[key]), value)
    }


def _covers(entered, wanted):
    if isinstance(wanted, list):
        return len(entered) == len(wanted) and all(map(_covers, entered, wanted))
    if not isinstance(wanted, dict):
        return entered == wanted
    chosen = [key for key, value in wanted.items() if key not in entered and not _may_be_default(value)]
    return not chosen and all(_covers(value, wanted[key]) for key, value in entered.items())


def _may_be_default(value):
    return isinstance(value, bool | str) and not str(value).startswith("typed")


def test_every_option_of_every_model_can_be_entered_on_an_empty_form(browse_form):
    for name, model in models().items():
        for turn in range(len(format_types())):
            wanted = document(model, turn, ["typed", "typed\nin two lines"])
            assert not _differences(wanted, browse_form(model, wanted, {}).entered, model), name


class Partner(Options):
    """As a third party's connector might declare them."""

    region: Literal["east", "west"] = option("east", "Region", "Where the account is.")
    key: Secret = option(REQUIRED, "Key", "From the partner.")
    prefix: str = option("Bearer", "Prefix", "May be empty.")
    note: str = option("", "Note", "Any text.", multiline=True)
    tries: int = option(3, "Tries", "How often.", ge=1)
    strict: bool | None = option(None, "Strict", "Or as the account says.")
    inputs: dict[str, str | bool | int | float] = option({}, "Inputs", "Of any kind.")
    headers: dict[str, Secret] = option({}, "Headers", "All secret.")
    fields: Fields | None = option(None, "Fields", "What to send.")


SAVED = {"key": STORED, "region": "west", "note": "a\r\nb", "headers": {"X-Key": STORED}}


def rows(name, *pairs):
    cells = {
        f"{name}.{n}.{part}": text
        for n, pair in enumerate(pairs)
        for part, text in zip(("name", "value"), pair, strict=True)
    }
    return {name: [str(n) for n in range(len(pairs))], **cells}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"region": "east"}, {"region": None}),
        ({"prefix": ""}, {"prefix": ""}),
        ({"tries": ""}, {"tries": None}),
        ({"strict": "false"}, {"strict": False}),
        ({"note": "a\r\nb\r\nc"}, {"note": "a\r\nb\r\nc"}),
        ({"key": "new"}, {"key": "new"}),
        ({"key.how": "env", "key.env": " KEY "}, {"key": {"env": "KEY"}}),
        (
            rows("inputs", ("a", "007"), ("b", "7"), ("c", "true"), ("d", "1.50"), ("e", ""), ("", "")),
            {"inputs": {"a": "007", "b": 7, "c": True, "d": "1.50", "e": ""}},
        ),
        (
            rows("fields", ("name.first", "First"), ("", "ID"), ("name.last", "Last"), (r"a\.b", "1")),
            {"fields": {"name": {"first": "First", "last": "Last"}, "ID": "ID", "a.b": "1"}},
        ),
    ],
)
def test_what_is_typed_is_read_as_it_was_meant(browse_form, changes, expected):
    entered = browse_form(Partner, SAVED, SAVED, changes).document()
    assert entered == {key: value for key, value in (SAVED | expected).items() if value is not None}


def test_a_browsers_line_ends_do_not_get_into_a_value(browse_form):
    assert browse_form(Partner, {}, {}, {"note": "a\r\nb"}).entered == {"note": "a\nb"}


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"tries": "0"}, "tries", "greater than or equal to 1"),
        ({"tries": "many"}, "tries", "integer"),
        ({"region": "north"}, "region", "'east' or 'west'"),
        ({"key.how": "env"}, "key", "Name the environment variable"),
        ({"headers.0.name": "X-Other"}, "headers.0.value", "Enter its value"),
        (rows("inputs", ("a", "1"), ("a", "2")), "inputs.1.name", "a name of its own"),
        (rows("fields", ("a." * 2000 + "b", "ID")), "fields", "10 deep at most"),
        (rows("fields", ("a", "ID"), ("a.b", "ID")), "fields.1.name", "nested under it"),
        (
            rows("fields", ("a", "ID"), ("b.c", "lower(ID) + random()")),
            "fields.1.value",
            "does not depend on the row",
        ),
    ],
)
def test_a_fault_is_shown_at_its_field(browse_form, changes, field, words):
    form = browse_form(Partner, SAVED, SAVED, changes)
    with pytest.raises(Invalid) as refusal:
        validated(Partner, form.document())
    form.report(refusal.value)
    assert [each.name for each in form.walk() if each.errors] == [field]
    assert words in next(each.error for each in form.walk() if each.errors)
