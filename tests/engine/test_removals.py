"""Removals, their hold and their release."""

import pytest

from tests.support.station_fixtures import to_crm, to_folder

DELETE = {"method": "DELETE", "path": "/contacts/{{ row.ID }}", "format": {"type": "json", "per_row": True}}


@pytest.fixture
def synced(station, crm):
    def sync(rows, step=None, **job):
        station.fill(rows)
        station.define(step or to_crm(removals=DELETE), **job)
        assert station.run()["status"] == "succeeded"
        crm.requests.clear()

    return sync


def counts(ran):
    return ran["status"], ran["step"]["removed"], ran["step"]["held"]


def test_without_removals_a_vanished_row_keeps_its_hash(station, crm, synced):
    synced(3, to_crm())
    station.fill(2)
    station.run()
    station.fill(3)
    station.run()
    assert crm.requests == []


def test_removals_go_first_and_once_and_a_404_is_success(station, crm, synced):
    synced(3)
    station.sql("delete from members where ID = '3'; update members set Name = 'Edited' where ID = '1'")
    crm.respond = lambda request: 404 if request.method == "DELETE" else 200
    assert counts(station.run()) == ("succeeded", 1, 0)
    station.run()
    assert [(request.method, request.path) for request in crm.requests] == [
        ("DELETE", "/contacts/3"), ("POST", "/contacts"),
    ]  # fmt: skip


def test_removed_rows_can_lead_the_ordinary_payload(station, synced):
    synced(2, to_folder(fields={"id": "ID", "name": "Name", "op": "_change", "list": "'m'"}, removals={}))
    station.sql(
        "delete from members where ID = '2'; update members set Name = 'E'; insert into members values ('3', 'N')"
    )
    station.run()
    assert list(station.delivered().values())[-1].splitlines() == [
        b"id,name,op,list", b"2,,removed,m", b"1,E,changed,m", b"3,N,added,m",
    ]  # fmt: skip
    assert station.run()["step"]["sent"] == 0


def test_a_removal_can_be_an_update_under_the_steps_own_key(station, crm, synced):
    step = to_crm(
        where="Status = 'A'",
        fields={"email": "lower(Email)", "status": "'subscribed'"},
        keys=["email"],
        removals={"fields": {"email": "email", "status": "'unsubscribed'"}},
    )
    synced([{"ID": n, "Email": f"M{n}@x.org", "Status": "A"} for n in range(3)], step)
    station.sql(
        "update members set Status = 'I' where ID = 1; update members set Email = 'new@x.org' where ID = 2"
    )
    station.run()
    assert [request.json for request in crm.requests] == [
        [{"email": "m1@x.org", "status": "unsubscribed"}, {"email": "m2@x.org", "status": "unsubscribed"}],
        [{"email": "new@x.org", "status": "subscribed"}],
    ]


def test_a_removal_of_its_own_carries_only_the_key_as_the_source_typed_it(station, crm, synced):
    synced([{"ID": n, "Name": "x"} for n in (1, 2)], to_crm(removals={"path": "/gone"}))
    station.sql("delete from members where ID = 2")
    station.run()
    assert crm.requests[0].body == b'[{"ID":2}]'


@pytest.mark.parametrize(("before", "after", "held"), [(200, 159, 41), (200, 160, 0), (50, 25, 0), (3, 0, 3)])
def test_many_removals_are_held_until_released(station, crm, synced, before, after, held):
    synced(before)
    station.fill(after)
    assert counts(station.run()) == ("partial" if held else "succeeded", before - after - held, held)
    assert station.run()["step"]["held"] == held
    assert counts(station.run("--allow-removals")) == ("succeeded", held, 0)


def test_a_release_covers_only_the_keys_that_were_held(station, synced):
    synced(200)
    station.fill(150)
    assert counts(station.run("--allow-removals")) == ("partial", 0, 50)
    station.fill(20)
    assert counts(station.run("--allow-removals")) == ("partial", 50, 130)


def test_a_held_row_that_returns_is_not_removed_or_resent(station, crm, synced):
    synced(30)
    station.fill(0)
    station.run()
    station.fill(30)
    assert counts(station.run("--allow-removals")) == ("succeeded", 0, 0)
    assert crm.requests == []


def test_a_release_outlasts_a_failed_run(station, crm, synced):
    synced(30)
    station.fill(0)
    station.run()
    with crm.down():
        station.run("--allow-removals")
    assert counts(station.run()) == ("succeeded", 30, 0)


def test_a_rejected_key_is_not_a_removed_key(station, synced):
    synced(2)
    station.sql("insert into members values ('2', 'Other')")
    assert counts(station.run()) == ("partial", 0, 0)


def test_a_key_whose_expression_fails_is_not_removed(station, synced):
    synced(
        [{"ID": n, "No": str(n)} for n in (1, 2)],
        to_crm(fields={"n": "No::int"}, keys=["n"], removals={"path": "/gone"}),
    )
    station.sql("update members set No = 'two' where ID = 2")
    assert counts(station.run()) == ("partial", 0, 1)


def test_resetting_hashes_loses_no_removal(station, synced):
    synced(3)
    station.cli("hashes", "members", "reset", "--yes")
    station.fill(2)
    step = station.run()["step"]
    assert (step["sent"], step["removed"]) == (2, 1)


def test_a_run_with_other_inputs_infers_no_removal(station, synced):
    source = {
        "connection": "db",
        "query": "select * from members where ID >= :low",
        "parameters": {"low": "{{ inputs.low }}"},
    }
    synced(3, source=source, inputs={"low": "1"})
    assert counts(station.run("--input", "low=3")) == ("succeeded", 0, 0)


def test_when_data_moves_under_a_paged_read_a_second_read_must_miss_the_key(station, crm, imis):
    from datastation.demo.imis_simulator import MEMBERS

    station.connections["imis"] = imis.connection
    station.define(to_crm(removals=DELETE), source={"connection": "imis", "query": MEMBERS})
    station.run()
    rows = imis.association.members

    def lose_the_last_member_once(offset):
        if offset and len(rows) == 1200:
            rows.pop()

    imis.before_page = lose_the_last_member_once
    assert counts(station.run()) == ("succeeded", 0, 0)
    assert counts(station.run()) == ("succeeded", 1, 0)


def test_a_table_is_kept_in_step_by_upserts_and_deletes(station):
    import sqlite3
    from contextlib import closing

    with closing(sqlite3.connect(station.files / "copy.db")) as copy:
        copy.execute("create table people (id text primary key, name text)")
        station.connections["copy"] = {"type": "sql", "url": "sqlite:///copy.db"}
        station.fill(3)
        step = {"name": "t", "connection": "copy", "table": "people", "fields": {"id": "ID", "name": "Name"}}
        station.define(step | {"removals": {}})
        station.run()
        station.sql("delete from members where ID = '1'; update members set Name = 'E' where ID = '2'")
        assert station.run()["status"] == "succeeded"
        assert copy.execute("select * from people order by id").fetchall() == [("2", "E"), ("3", "Member 3")]


FIELDS = {"email": "lower(Name)", "list": "'members'"}


def test_a_removal_of_its_own_carries_the_key_even_if_no_field_does(station, crm, synced):
    synced(2, to_crm(fields=FIELDS, removals={"path": "/gone"}))
    station.fill(1)
    station.run()
    assert crm.requests[0].json == [{"ID": "2", "list": "members"}]


@pytest.mark.parametrize(
    "options",
    [
        {"fields": FIELDS | {"op": "_change"}, "removals": {}},
        {"fields": FIELDS, "removals": {"fields": {"email": "email"}}},
        {"fields": FIELDS, "removals": {"fields": {"status": "'gone'"}}},
        {"fields": FIELDS, "keys": ["email"], "removals": DELETE},
    ],
)
def test_removals_that_could_not_name_their_record_fail_the_first_run(station, crm, options):
    station.fill(2)
    station.define(to_crm(**options))
    assert ('keys = ["email"]' in station.run()["error"], crm.requests) == (True, [])


def test_a_delete_is_not_held_to_the_reply_rule_of_the_rows(station, crm, synced):
    crm.respond = lambda request: (200, "" if request.method == "DELETE" else {"success": True})
    synced(2, to_crm(reply={"ok": "success"}, removals=DELETE))
    station.fill(1)
    assert counts(station.run()) == ("succeeded", 1, 0)


def test_a_file_of_removals_keeps_a_layout_that_names_columns(station, synced):
    layout = {"type": "csv", "trailer_record": "T{{ file.rows }},{{ file.sum.Amount }}"}
    synced([{"ID": n, "Amount": 5} for n in (1, 2)], to_folder(format=layout, removals={"path": "gone.csv"}))
    station.sql("delete from members where ID = 2")
    station.run()
    assert station.delivered()["gone.csv"].splitlines() == [b"ID,Amount", b"2,", b"T1,0"]
