"""A connection's URL and the secrets in it."""

import sys
from urllib.parse import quote_plus

import pytest
from pydantic import ValidationError

from datastation.contracts.errors import Failure
from datastation.contracts.secrets import redact
from datastation_connectors.sql.options import SqlConnection
from tests.support.sql import connector

ODBC = "mssql+pyodbc:///?odbc_connect="


@pytest.mark.parametrize(
    ("url", "restored"),
    [
        (
            "postgresql://u:hunter%402@h:5433/db?sslmode=require",
            "postgresql://u:hunter%402@h:5433/db?sslmode=require",
        ),
        ("postgres://u@h/db?password=hunter2", "postgresql://u:hunter2@h/db"),
        ("postgresql://u@h/db?sslpassword=hunter2", "postgresql://u@h/db?sslpassword=hunter2"),
        ("mssql+pyodbc://@h/db?UID=u&PWD=hunter2", "mssql+pyodbc://@h/db?PWD=hunter2&UID=u"),
        (ODBC + quote_plus("DSN=x; Pwd = hunter2;UID=u"), ODBC + quote_plus("DSN=x;UID=u;PWD={hunter2}")),
        (ODBC + quote_plus("DSN=x;PWD={a;}}hunter2}"), ODBC + quote_plus("DSN=x;PWD={a;}}hunter2}")),
        (ODBC + "DSN=x;UID=u;PWD=hunter2", ODBC + quote_plus("DSN=x;UID=u;PWD={hunter2}")),
    ],
)
def test_a_password_in_the_url_becomes_a_secret_and_still_reaches_the_driver(url, restored):
    connection = SqlConnection(url=url)
    exported = connection.model_dump(mode="json", exclude_unset=True)
    assert "hunter" not in f"{exported} {connection!r} {connection.address()}"
    assert SqlConnection.model_validate(exported).address() == connection.address()
    assert connection.full_url().render_as_string(hide_password=False) == restored


def test_a_new_password_is_not_a_new_address():
    urls = [
        "postgresql://u:one@h/db?b=1&a=2",
        "postgresql://u:two@h/db?b=1&a=2",
        "postgresql://u@h/db?b=1&a=2",
    ]
    assert len({SqlConnection(url=url).address() for url in urls}) == 1


@pytest.mark.parametrize(
    "url",
    [
        "Server=h;Password=hunter2",
        "postgresql://u:p@hunter2@h/db",
        "postgresql://u:hunter2/db",
        "sqlserver://h;user=u;password=hunter2",
        {"stored": True},
    ],
)
def test_a_url_that_would_be_misread_is_refused_without_repeating_it(url):
    with pytest.raises(ValidationError, match="URL") as caught:
        SqlConnection(url=url)
    assert "hunter2" not in str(caught.value)


def test_the_url_can_come_from_the_environment(postgres_url, context, monkeypatch):
    keys = {"url": {"env": "WAREHOUSE"}}
    assert SqlConnection(**keys).model_dump(mode="json", exclude_unset=True) == keys
    with pytest.raises(Failure, match="WAREHOUSE is not set"):
        connector(keys, context).test()
    monkeypatch.setenv("WAREHOUSE", postgres_url)
    assert connector(keys, context).test().startswith("Connected to test_")


def test_the_password_of_a_url_from_the_environment_is_hidden_in_messages(monkeypatch):
    monkeypatch.setenv("WAREHOUSE", "postgresql://u:from-the-environment@h/db")
    SqlConnection(url={"env": "WAREHOUSE"}).full_url()
    assert redact("sent from-the-environment") == "sent ***"


@pytest.mark.parametrize(
    ("scheme", "said"),
    [("mysql+pymysql", "Run pip install pymysql"), ("postgress", "unknown kind of database")],
)
def test_a_missing_driver_says_what_to_do(context, monkeypatch, scheme, said):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(Failure, match=said):
        connector(f"{scheme}://u@127.0.0.1/db", context).test()
