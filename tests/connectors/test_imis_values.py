import json
from decimal import Decimal
from pathlib import Path

import pytest

from datastation.demo.imis_simulator import EVENTS, MEMBERS, Query
from datastation.demo.loopback import Reply
from datastation.rows.columns import Column, Kind

SAMPLES = Path(__file__).parents[1] / "data" / "imis"
both_versions = pytest.mark.parametrize("imis", ["ems", "2017"], indirect=True)


def sample(name):
    return Reply(200, (SAMPLES / f"{name}.json").read_bytes(), "application/json")


def hide_definitions(site):
    site.before_request = lambda request: Reply(403) if "QueryDefinition" in request.path else None


def one_column(site, type_name, values):
    site.queries["$/One"] = Query({"Value": type_name}, [{"Value": value} for value in values])
    return "$/One"


@pytest.mark.parametrize(
    ("imis", "definition", "pages"),
    [
        ("ems", "querydefinition_reply_no_prompts", ["query_first_page", "query_last_page"]),
        ("2017", "querydefinition_reply_2017", ["iqa_page"]),
    ],
    indirect=["imis"],
)
def test_the_documented_replies_of_both_endpoints_give_the_same_rows(imis, read_imis, definition, pages):
    replies = map(sample, pages)
    imis.before_request = lambda request: sample(definition) if "QueryDefinition" in request.path else None
    imis.before_page = lambda offset: next(replies)
    reading = read_imis(imis)
    assert [tuple(row.values()) for row in reading.rows] == [
        ("00101", "Test Member One", "one@example.org", "2026-12-31T00:00:00", "125.5000", "12", "true"),
        ("00102", 'Tëst Member, "Two"', "", None, "0.0000", "0", "false"),
        ("00103", " Test Member\rThree", None, "2026-03-01T09:44:45.137", None, None, "true"),
    ]
    assert [column.kind for column in reading.columns] == [
        *("text", "text", "text", "datetime", "decimal", "integer", "boolean")
    ]
    assert reading.doubt is None


def test_the_definition_is_asked_for_as_documented(imis, read_imis):
    read_imis(imis)
    assert json.loads(imis.requests[1].body) == json.loads(sample("querydefinition_request").body)


GUID = "00112233-4455-6677-8899-AABBCCDDEEFF"
VALUES = [
    ("String", Kind.TEXT, {"007": "007", "": "", "None": "None", "null": "null", None: None}),
    ("Int32", Kind.INTEGER, {3: "3", -1: "-1", -2: "-2", None: None}),
    ("Int64", Kind.INTEGER, {2**63 - 1: "9223372036854775807"}),
    ("Decimal", Kind.DECIMAL, {Decimal("151.250000000000"): "151.250000000000", 7: "7"}),
    ("Decimal", Kind.DECIMAL, {Decimal("9" * 24 + ".0001"): "9" * 24 + ".0001"}),
    ("Boolean", Kind.BOOLEAN, {True: "true", False: "false"}),
    ("Guid", Kind.UUID, {GUID: GUID.lower()}),
    ("Byte[]", Kind.BYTES, {b"\x00\xff": "AP8=", None: None}),
    (
        "DateTime",
        Kind.DATETIME,
        {
            "0001-01-01T00:00:00": "0001-01-01T00:00:00",
            "2026-03-01T09:44:45.5": "2026-03-01T09:44:45.500",
            "2026-03-01T09:44:40.000": "2026-03-01T09:44:40",
            "2026-03-01T09:44:45.0001": "2026-03-01T09:44:45.000100",
            "9999-12-31T23:59:59.9999999": "9999-12-31T23:59:59.999999900",
            None: None,
        },
    ),
    (
        "DateTime",
        Kind.INSTANT,
        {
            "2026-04-02T09:15:30.1234567-05:00": "2026-04-02T14:15:30.123456700Z",
            "0001-01-01T00:00:00Z": "0001-01-01T00:00:00Z",
            None: None,
        },
    ),
]


@both_versions
@pytest.mark.parametrize("with_definition", [True, False])
def test_each_value_has_the_text_of_the_values_table(imis, read_imis, with_definition):
    if not with_definition:
        hide_definitions(imis)
    for type_name, kind, texts in VALUES:
        reading = read_imis(imis, one_column(imis, type_name, texts))
        assert reading.columns == [Column("Value", kind)]
        assert [row["Value"] for row in reading.rows] == list(texts.values())


@both_versions
def test_floats_take_their_shortest_form(imis, read_imis):
    reading = read_imis(imis, one_column(imis, "Double", [3.0, 0.1, "NaN", "-Infinity"]))
    assert [row["Value"] for row in reading.rows] == ["3", "0.1", "NaN", "-Infinity"]


@both_versions
@pytest.mark.parametrize("text", [GUID, "2026-03-01T09:44:45.5"])
def test_text_that_looks_like_something_else_is_left_alone(imis, read_imis, text):
    assert read_imis(imis, one_column(imis, "String", [text])).rows == [{"Value": text}]


def test_values_that_do_not_fit_their_declared_type_go_as_text(imis, read_imis):
    reading = read_imis(imis, one_column(imis, "Int32", [*range(600), "007"]))
    assert reading.columns == [Column("Value", Kind.TEXT)]
    assert reading.rows[-2:] == [{"Value": "599"}, {"Value": "007"}]


def test_a_nested_value_keeps_its_json_text(imis, read_imis):
    reading = read_imis(imis, one_column(imis, "String", [{"a": [Decimal("1.50")]}]))
    assert (reading.columns[0].kind, reading.rows) == (Kind.JSON, [{"Value": '{"a":[1.50]}'}])


@both_versions
def test_any_alias_is_sent_as_it_is(imis, read_imis):
    row = dict.fromkeys(["_Hidden", "E-mail Address", "*", "^a$", "Properties"], "x")
    imis.queries["$/Odd & Ends/A+B"] = Query(dict.fromkeys(row, "String"), [row])
    assert read_imis(imis, "$/Odd & Ends/A+B").rows == [row]


@both_versions
def test_an_empty_result_still_has_its_columns(imis, read_imis):
    imis.association.events.clear()
    reading = read_imis(imis, EVENTS)
    assert (reading.rows, reading.total, reading.doubt) == ([], 0, None)
    assert [column.name for column in reading.columns] == list(imis.queries[EVENTS].columns)


@pytest.mark.parametrize("imis", ["2017"], indirect=True)
def test_on_2017_an_empty_result_has_the_aliases_last_seen(imis, read_imis):
    imis.before_request = lambda request: (
        sample("querydefinition_reply_2017") if "QueryDefinition" in request.path else None
    )
    imis.before_page = lambda offset: sample("iqa_page")
    before = read_imis(imis, MEMBERS).columns
    imis.before_page = lambda offset: sample("iqa_empty")
    assert read_imis(imis, MEMBERS).columns == before
    assert Column("PaidThru", Kind.DATETIME) in before
