import subprocess
import sys

import duckdb
import pytest

from datastation.rows.expressions import MappingError, check_expression, connect, parse_expression


@pytest.mark.parametrize("may_be_column", [False, True])
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(SELECT 1)", "subquery"),
        ("ID IN (SELECT ID FROM others)", "subquery"),
        ("sum(Balance)", "several rows"),
        ("count(*)", "several rows"),
        ("unnest(Tags)", "several rows"),
        ("row_number() OVER ()", "several rows"),
        ("now()", "clock"),
        ("current_date", "clock"),
        ("PaidThrough >= CURRENT_DATE", "clock"),
        ("list_transform(Tags, lambda tag: today())", "clock"),
        ("age(BirthDate)", "clock"),
        ("BirthDate.age()", "clock"),
        ("ago(INTERVAL 1 DAY)", "clock"),
        ("random()", "row alone"),
        ("uuid()", "row alone"),
        ("version()", "row alone"),
        ("hash(Email)", "row alone"),
        ("current_setting('threads')", "row alone"),
        ("geomean(Balance)", "row alone"),
        ("get_block_size('memory')", "row alone"),
        ("*", "name each column"),
        ("lower(COLUMNS('Name'))", "name each column"),
        ("#1", "position"),
        ("$1", "parameter"),
        ("1; SELECT 2", "one SQL expression"),
        ("1; DROP TABLE members", "one SQL expression"),
        ("lower(Email", "one SQL expression"),
        ("  ", "nothing here"),
        pytest.param("1 + " * 9_000 + "1", "at most", id="long"),
    ],
)
def test_what_is_not_a_function_of_one_row_is_refused_at_saving(text, reason, may_be_column):
    with pytest.raises(MappingError, match=reason):
        check_expression(text, may_be_column=may_be_column)


@pytest.mark.parametrize(
    "text",
    ["Email Address", "Amount (USD)", "Amount(USD)", "Count (paid)", "Name [first] #", "Member's ID", "a, b"],
)
def test_what_may_be_a_column_passes_as_a_field_but_not_as_a_condition(text):
    check_expression(text, may_be_column=True)
    with pytest.raises(MappingError):
        check_expression(text, may_be_column=False)


@pytest.mark.parametrize("text", ["a FROM members", "a WHERE b", "DISTINCT a", "a AS b", "a) + (b"])
def test_a_condition_is_one_bare_expression(text):
    with pytest.raises(MappingError, match="one SQL expression"):
        check_expression(text, may_be_column=False)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("""lower("Email Address") || 'now(); -- x' -- why""", ("Email Address",)),
        ("nullif(split_part(Email, '@', 2), '')", ("Email",)),
        ("age(PaidThrough, JoinDate)", ("PaidThrough", "JoinDate")),
        ("[tag || Suffix FOR tag IN Tags]", ("Tags", "Suffix")),
        ("Email.trim().lower()", ("Email",)),
        ("Profile->'address'->>'zip'", ("Profile",)),
    ],
)
def test_the_columns_of_an_expression_are_found(text, names):
    assert parse_expression(text).names == names


def test_a_misspelt_function_is_named_with_the_nearest():
    with pytest.raises(MappingError, match=r"did you mean lower\(\)"):
        check_expression("lowr(Email) = 'a'", may_be_column=False)


def test_the_database_reaches_no_file_and_stays_that_way(tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    connection = connect("UTC")
    with pytest.raises(duckdb.PermissionException):
        connection.read_csv(tmp_path / "own.csv")
    with pytest.raises(duckdb.InvalidInputException, match="locked"):
        connection.execute("SET TimeZone = 'Asia/Tokyo'")


def test_plain_names_and_constants_load_no_engine():
    program = """
import sys
from datastation.rows.expressions import check_expression
check_expression("Prénom", may_be_column=True)
check_expression("'it''s'", may_be_column=True)
assert not {"duckdb", "polars"} & set(sys.modules)
from datastation.rows.columns import Column
from datastation.rows.mapping import Mapper
Mapper([Column("Email Address")], {"a": "email address", "b": "'x'", "c": 1}, None, "UTC")
assert "duckdb" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
