import subprocess
import sys

import pytest
from pydantic import ValidationError

from datastation.formats import format_class, format_types
from tests.formats.helpers import FORMATS, encode, misfits, table

NEEDED = {"fixed": {"widths": {"*": "3", "^a$": "3 right"}}, "template": {"row": "{{ row['*'] }}"}}


@pytest.mark.parametrize("name", format_types())
def test_a_saved_format_reads_back_the_same(name):
    given = {"type": name, "compress": "gzip", "pgp": {"signing_key": {"env": "KEY"}}, **NEEDED.get(name, {})}
    loaded = FORMATS.validate_python({**given, "type": name.upper()})
    assert FORMATS.dump_python(loaded, mode="json", exclude_unset=True) == given
    assert all(field.description for key, field in format_class(name).model_fields.items() if key != "type")


@pytest.mark.parametrize("name", format_types())
def test_every_format_takes_odd_column_names_and_no_rows(name):
    options = {"type": name, **NEEDED.get(name, {})}
    batch, columns = table(**{"*": ["x"], "^a$": [None]})
    assert misfits(options, (batch, columns)) is None
    assert misfits(options, (batch.clear(), columns)) is None
    assert encode(options, (batch, columns)) != encode(options, (batch.clear(), columns))


def test_a_format_made_in_code_keeps_its_type_when_saved():
    assert FORMATS.dump_python(format_class("csv")(), exclude_unset=True) == {"type": "csv"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("csv", "write a format as"),
        ({"type": "cvs"}, "Did you mean 'csv'"),
        ({"type": "csv", "seperator": ";"}, "Did you mean 'separator'"),
        ({"type": "csv", "separator": '"'}, "write a separator"),
        ({"type": "csv", "encoding": "klingon"}, "not an encoding"),
        ({"type": "csv", "encoding": "ascii", "bom": True}, "no byte order mark"),
        ({"type": "csv", "excel": True, "quoting": "none"}, "needs quoting"),
        ({"type": "csv", "trailer_record": "{{ file"}, "not well formed"),
        ({"type": "json", "envelope": "{}"}, "where the rows go"),
        ({"type": "json", "envelope": '{"a": "{{ rows }}"}'}, "without quotes"),
        ({"type": "json", "envelope": '{"a": {{ rows }},}'}, "not valid JSON"),
        ({"type": "xml", "root": "all rows"}, "starts with a letter"),
        ({"type": "fixed", "widths": {"ID": 0}}, "width of 'ID'"),
        ({"type": "xlsx", "sheet": "a/b"}, "sheet's name"),
        ({"type": "form", "per_row": False}, "holds one row"),
        ({"type": "csv", "pgp": {}}, "give public_key"),
        ({"type": "csv", "pgp": {"public_key": "partner.asc"}}, "whole text"),
        ({"type": "csv", "pgp": {"public_key": "-----BEGIN PGP PRIVATE KEY BLOCK-----"}}, "a private key"),
    ],
)
def test_a_wrong_option_is_refused_with_its_cure(options, message):
    with pytest.raises(ValidationError, match=message):
        FORMATS.validate_python(options)


@pytest.mark.parametrize(
    ("options", "extension", "content_type", "can_append"),
    [
        ({"type": "csv"}, ".csv", "text/csv; charset=utf-8", True),
        ({"type": "csv", "trailer_record": "T"}, ".csv", "text/csv; charset=utf-8", False),
        ({"type": "csv", "compress": "gzip"}, ".csv.gz", "application/gzip", False),
        ({"type": "json"}, ".json", "application/json", False),
        ({"type": "jsonl"}, ".jsonl", "application/x-ndjson", True),
        ({"type": "jsonl", "pgp": {"signing_key": "k"}}, ".jsonl.pgp", "application/octet-stream", False),
    ],
)
def test_the_file_type_follows_the_outermost_layer(options, extension, content_type, can_append):
    loaded = FORMATS.validate_python(options)
    assert (loaded.extension, loaded.content_type, loaded.can_append) == (extension, content_type, can_append)


def test_reading_the_options_loads_no_heavy_library():
    script = (
        "import sys; from datastation.formats import *; [format_class(name) for name in format_types()];"
        "print(sorted({'polars', 'jinja2', 'xlsxwriter', 'pysequoia'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_pgp_secrets_are_sealed_when_saved_and_hidden_when_exported():
    loaded = FORMATS.validate_python({"type": "csv", "pgp": {"signing_key": "key", "passphrase": "word"}})
    exported = FORMATS.dump_python(loaded, mode="json", exclude_unset=True)
    saved = FORMATS.dump_python(loaded, mode="json", exclude_unset=True, context={"seal": str.upper})
    assert exported["pgp"] == {"signing_key": {"stored": True}, "passphrase": {"stored": True}}
    assert saved["pgp"] == {"signing_key": "KEY", "passphrase": "WORD"}
