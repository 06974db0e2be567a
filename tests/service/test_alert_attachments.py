"""The files that go with an alert."""

import json

import pytest

from tests.support.alert_fixtures import text_of
from tests.support.station_fixtures import to_folder

ALL = dict.fromkeys(["attach_source", "attach_delivered", "attach_rejected", "attach_profile"], True)
SOURCE = 'ID,Name\n1,=1+1\n2,-5\n3,"@x, y"\n,+cmd\n'


@pytest.fixture
def mail_with(alerting, station):
    def run(**alerts):
        (station.files / "in.csv").write_text(SOURCE, newline="")
        station.connections["home"] = {"type": "folder", "path": "."}
        station.define(
            {"name": "look", "action": {"type": "profile"}},
            to_folder(path="out.csv"),
            source={"connection": "home", "path": "in.csv"},
            alerts={"when": "errors", **alerts},
        )
        alerting.execute()
        [mail] = alerting.settle()
        return mail, {part.get_filename(): part.get_content() for part in mail.iter_attachments()}

    return run


def test_nothing_is_attached_unless_asked_for(mail_with):
    assert mail_with()[1] == {}


def test_each_kind_is_attached_without_a_live_formula(mail_with, station):
    mail, files = mail_with(**ALL)
    assert list(files) == ["rejected-rows.csv", "profile.json", "in.csv", "out.csv"]
    assert files["in.csv"] == b"ID,Name\n1,'=1+1\n2,-5\n3,\"'@x, y\"\n,'+cmd\n"
    assert b"1,'=1+1" in files["out.csv"] and b"1,=1+1" in station.delivered()["out.csv"]
    assert b",'+cmd" in files["rejected-rows.csv"] and json.loads(files["profile.json"])["rows"] == 4
    assert "In out.csv, text that looks like a formula" in text_of(mail)


def test_what_is_over_the_limit_is_named(mail_with):
    mail, files = mail_with(**ALL, attach_up_to=0.00005)
    assert list(files) == ["in.csv"]
    assert "out.csv is not attached: it is over the limit" in text_of(mail)
