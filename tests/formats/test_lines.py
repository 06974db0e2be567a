import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datastation.contracts.errors import Failure
from datastation.formats.csv import csv_for_people
from datastation.rows.columns import Kind
from tests.formats.helpers import encode, misfits, table

CSV = {"type": "csv"}


def members():
    return table(ID=(Kind.INTEGER, ["1", "2", None]), Name=['Zoë "Z", Jr', "", None])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 'ID,Name\r\n1,"Zoë ""Z"", Jr"\r\n2,""\r\n,\r\n'),
        ({"separator": "tab", "line_end": "LF", "header": False}, '1\t"Zoë ""Z"", Jr"\n2\t""\n\t\n'),
        ({"separator": "||"}, 'ID||Name\r\n1||"Zoë ""Z"", Jr"\r\n2||""\r\n||\r\n'),
        ({"quoting": "all"}, '"ID","Name"\r\n"1","Zoë ""Z"", Jr"\r\n"2",""\r\n"",""\r\n'),
        ({"quoting": "text"}, '"ID","Name"\r\n1,"Zoë ""Z"", Jr"\r\n2,""\r\n,\r\n'),
        ({"quoting": "none", "separator": "|"}, 'ID|Name\r\n1|Zoë "Z", Jr\r\n2|\r\n|\r\n'),
    ],
)
def test_a_delimited_file_is_laid_out_as_asked(options, expected):
    assert encode(CSV | options, members()).decode() == expected


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.lists(st.text(st.sampled_from('ab,;¦"\r\n\t \x01é😀')), min_size=1, max_size=5),
    st.sampled_from([",", ";", "¦"]),
    st.sampled_from(["minimal", "all", "text"]),
    st.sampled_from(["lf", "crlf"]),
)
def test_any_text_reads_back_unchanged(values, separator, quoting, line_end):
    options = CSV | {"separator": separator, "quoting": quoting, "line_end": line_end}
    text = encode(options, table(**{'a,"b"': values, "c": values})).decode()
    read = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    assert read == [['a,"b"', "c"], *([value, value] for value in values)]


def test_a_lone_null_is_not_a_blank_line_that_readers_skip():
    rows = table(Email=["a", None])
    assert encode(CSV, rows) == b'Email\r\na\r\n""\r\n'
    assert misfits(CSV | {"quoting": "none"}, rows) == [None, "'Email' is empty, and quoting is off."]


def test_columns_go_in_the_order_given_whatever_the_batch_holds():
    batch, (a, _, c) = table(a=["1"], b=["2"], c=["3"])
    assert encode(CSV, (batch, [c, a])) == b"c,a\r\n3,1\r\n"


@pytest.mark.parametrize(
    ("options", "codec"), [({"bom": True}, "utf-8"), ({"encoding": "UTF-16"}, "utf-16-le")]
)
def test_an_appended_file_has_one_bom_and_one_header(options, codec):
    rows = table(ID=["1", "2", "3"])
    data = encode(CSV | options, rows) + encode(CSV | options, rows, appending=True)
    assert data.decode(codec) == "\ufeffID\r\n" + "1\r\n2\r\n3\r\n" * 2


def test_a_character_that_the_encoding_lacks_rejects_its_row():
    options = CSV | {"encoding": "windows-1252", "header": False}
    assert misfits(options, table(ID=["1", "2", "3"], Name=["Zoë €?", "Łukasz", None])) == [
        None,
        "'Name' holds a character that windows-1252 lacks.",
        None,
    ]
    assert encode(options, table(Name=["Zoë €"])) == b"Zo\xeb \x80\r\n"


def test_a_look_alike_is_never_put_in_a_characters_place():
    assert misfits(CSV | {"encoding": "shift_jis"}, table(Price=["¥5"]))[0].startswith("'Price' holds")


def test_a_column_name_that_cannot_be_written_fails_the_step():
    with pytest.raises(Failure, match="'é', which ascii lacks"):
        encode(CSV | {"encoding": "ascii"}, table(Prénom=["a"]))
    with pytest.raises(Failure, match="column name 'a,b' holds the separator"):
        encode(CSV | {"quoting": "none"}, table(**{"a,b": ["a"]}))


def test_without_quoting_a_separator_or_line_break_rejects_the_row():
    found = misfits(CSV | {"quoting": "none"}, table(a=["x", "x,y", "x"], b=["", "", "x\ny"]))
    assert [reason and reason[:3] for reason in found] == [None, "'a'", "'b'"]


def test_a_download_holds_no_live_formula_but_a_machines_file_is_unaltered():
    values = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "-5.00", "a=b"]
    batch, columns = table(**{"=name": values})
    text = csv_for_people(columns, [batch]).decode()
    assert text.split("\r\n")[:-1] == ["\ufeff'=name", *(f"'{value}" for value in values[:6]), "-5.00", "a=b"]
    assert encode(CSV, (batch, columns)).decode().split("\r\n")[1:-1] == values


def test_header_and_trailer_records_show_exact_totals():
    amounts = ["0.10", "0.20", None, " ", "1" + "0" * 40]
    options = CSV | {
        "header": False,
        "header_record": "H{{ file.sequence }},{{ file.rows }}",
        "trailer_record": "T{{ file.sum.amount }},{{ file.sum['Late Fee'] }}\nEND\n",
    }
    lines = encode(options, table(Amount=amounts, **{"Late Fee": ["1e-7"] * 5})).decode().split("\r\n")
    assert (lines[0], lines[-3:]) == ("H7,5", [f"T1{'0' * 40}.30,0.0000005", "END", ""])


def test_a_file_without_rows_has_totals_of_zero():
    options = CSV | {"trailer_record": "T{{ file.rows }},{{ '%06d' | format(file.sum.Amount * 100) }}"}
    assert encode(options, table(Amount=[])) == b"Amount\r\nT0,000000\r\n"


def test_what_cannot_be_added_up_is_named():
    options = CSV | {"trailer_record": "{{ file.sum.Amount }}"}
    reason = "'Amount' is added up, but is not a number."
    assert misfits(options, table(Amount=["1", "$2", "NaN", None])) == [None, reason, reason, None]
    with pytest.raises(Failure, match="Did you mean 'Amounts'"):
        encode(options, table(Amounts=["1"]))


FIXED = {"type": "fixed", "widths": {"name": 4, "ID": "3 right", "Cents": "5 zeros"}, "line_end": "lf"}


def test_fixed_width_pads_each_column_in_the_steps_order():
    rows = table(ID=["1", None, "333"], Name=["Zoë", "Anna", None], Cents=["-12", None, "7"])
    options = FIXED | {"trailer_record": "T{{ file.sum.Cents }}"}
    assert encode(options, rows).decode() == "  1Zoë -0012\n   Anna     \n333    00007\nT-5\n"


def test_a_value_too_long_or_with_a_line_break_is_rejected_and_never_cut():
    rows = table(ID=["1", "2", "3"], Name=["Zoëë", "Annie", "a\nb"], Cents=["1", "2", "3"])
    assert misfits(FIXED, rows) == [
        None,
        "'Name' is longer than its width of 4.",
        "'Name' holds a line break, which fixed width cannot.",
    ]


def test_widths_and_columns_must_match():
    with pytest.raises(Failure, match="'Zip' has no width"):
        encode(FIXED, table(ID=[], Name=[], Cents=[], Zip=[]))
    with pytest.raises(Failure, match="width for 'Cents', which the step does not send"):
        encode(FIXED, table(ID=[], Name=[]))
