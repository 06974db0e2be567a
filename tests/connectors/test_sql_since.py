"""The parameter of a changed-since read, which has no value when the read is full."""

from datetime import datetime

import pytest

from datastation.contracts.connector import ReadRequest
from tests.support.postgres_fixtures import run_sql
from tests.support.sql import read, run_sqlite

ROWS = "(1, '0001-01-01 00:00:00'), (2, '2027-01-02 06:00:00'), (3, NULL)"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, context):
    statements = ["CREATE TABLE t (id integer, updated timestamp)", f"INSERT INTO t VALUES {ROWS}"]
    if request.param == "sqlite":
        for statement in statements:
            run_sqlite(context.root / "t.db", statement)
        return "sqlite:///t.db"
    url = request.getfixturevalue("postgres_url")
    run_sql(url, ";".join(statements))
    return url


@pytest.mark.parametrize(
    ("condition", "since", "ids"),
    [
        ("updated > :since", None, "12"),
        ("updated >= :since", datetime(2027, 1, 2, 6), "2"),
        (":since IS NULL OR updated >= :since", None, "123"),
        (":since is null OR updated >= :since", datetime(2027, 1, 2, 6), "2"),
    ],
)
def test_one_query_serves_full_and_changed_since_reads(url, context, condition, since, ids):
    request = ReadRequest(parameters={"since": since})
    result = read(url, context, f"SELECT id FROM t WHERE {condition} ORDER BY id", request)
    assert result.rows == [(one,) for one in ids]
