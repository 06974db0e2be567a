"""One suite that every destination passes. A new one needs only a fixture named TYPE_partner."""

import pytest

from datastation.contracts.connector import Destination, FileStore
from datastation.contracts.registry import connector_class, connector_types
from tests.support.station_fixtures import members

DESTINATIONS = [
    name for name in connector_types() if issubclass(connector_class(name), Destination | FileStore)
]


@pytest.fixture
def store_url():
    """Always SQLite, as taking the SQL partner down stops the tests' one PostgreSQL server."""


@pytest.fixture(params=DESTINATIONS)
def partner(request, station):
    partner = request.getfixturevalue(f"{request.param}_partner")

    def define(connection=partner.connection, **options):
        station.connections["partner"] = connection | {"attempts": 1}
        station.define({"name": "out", "connection": "partner", **partner.step, **options})

    partner.define = define
    return partner


def received(partner):
    return sorted(partner.rows(), key=lambda row: int(row["ID"]))


def test_no_rows_deliver_nothing(station, partner):
    station.fill(0)
    partner.define()
    assert (station.run()["status"], partner.rows()) == ("succeeded", [])


def test_awkward_text_arrives_as_it_is_and_only_once(station, partner):
    names = [
        "Nguyễn 山田 🙂",
        'a "b", c',
        "two\nlines",
        " 007 ",
        "'; drop table members; --",
        "{{ 1 }} \\ <b>",
    ]
    rows = [{"ID": str(number), "Name": name} for number, name in enumerate(names)]
    station.fill(rows)
    partner.define()
    assert [station.run()["step"]["sent"] for _ in range(2)] == [6, 0]
    assert received(partner) == rows


def test_every_batch_of_a_run_arrives(station, partner):
    station.fill(250)
    options = {"format": {"type": "csv"} | partner.step.get("format", {}) | {"batch_rows": 100}}
    if partner.step.get("path", "").endswith(".csv"):
        options["path"] = "out/members-{{ file.sequence }}.csv"
    partner.define(**({} if "table" in partner.step else options))
    assert station.run()["step"]["sent"] == 250
    assert received(partner) == members(250)


def test_rows_go_once_the_partner_is_back(station, partner):
    station.fill(3)
    partner.define()
    with partner.down():
        ran = station.run()
    assert (ran["status"], ran["step"]["sent"]) == ("failed", 0)
    assert station.run()["step"]["sent"] == 3
    assert received(partner) == members(3)


def test_a_row_whose_hash_is_deleted_goes_again(station, partner):
    station.fill(3)
    partner.define()
    station.run()
    station.cli("hashes", "members", "delete", "2")
    assert station.run()["step"]["sent"] == 1


def test_wrong_credentials_lose_nothing_and_new_ones_resend_nothing(station, partner):
    station.fill(3)
    if partner.wrong_credentials:
        partner.define(partner.wrong_credentials)
        assert (station.run()["status"], partner.rows()) == ("failed", [])
    partner.define()
    assert station.run()["step"]["sent"] == 3
    partner.define(partner.wrong_credentials or partner.connection)
    partner.define()
    assert station.run()["step"]["unchanged"] == 3
