"""Reads of only what changed."""

import pytest

from tests.support.station_fixtures import to_crm

SOURCE = {
    "connection": "db",
    "query": "select * from members where datetime(UpdatedOn) >= datetime(:since)",
    "since": {"column": "UpdatedOn", "parameter": "since"},
}
STEP = to_crm(removals={"path": "/gone"})


@pytest.fixture(autouse=True)
def synced(station, crm):
    station.fill([{"ID": str(day), "UpdatedOn": f"2026-03-{day:02}T12:00:00"} for day in range(1, 11)])
    station.define(STEP, source=SOURCE)
    assert station.run()["rows_read"] == 10
    crm.requests.clear()


def test_a_row_dated_like_the_newest_one_sent_goes_once_and_nothing_counts_as_removed(station, crm):
    station.sql("insert into members values ('late', '2026-03-10T12:00:00')")
    assert [station.run()["rows_read"] for _ in range(2)] == [2, 2]
    assert [row["ID"] for row in crm.rows()] == ["late"]


def test_a_date_in_the_future_hides_no_later_edit(station):
    station.sql("insert into members values ('typo', '2926-01-01T00:00:00')")
    station.run()
    station.sql("update members set UpdatedOn = strftime('%Y-%m-%dT%H:%M:%S') where ID = '1'")
    assert station.run()["step"]["sent"] == 1


def test_after_a_run_that_did_not_succeed_the_read_is_full(station, crm):
    station.sql("update members set UpdatedOn = '2026-04-01T00:00:00' where ID = '1'")
    with crm.down():
        station.run()
    assert station.run()["rows_read"] == 10


@pytest.mark.parametrize("edit", ["hashes", "definition", "switch", "interval"])
def test_after_an_edit_or_when_one_is_due_the_read_is_full(station, edit):
    if edit == "hashes":
        station.cli("hashes", "members", "delete", "1")
    elif edit == "switch":
        from datastation.operations.editing import editing

        with station.store() as store, editing(store, "test") as change:
            change.switch_step("members", "crm", on=False)
        station.run()
        with station.store() as store, editing(store, "test") as change:
            change.switch_step("members", "crm", on=True)
    elif edit == "definition":
        station.define(STEP, source=SOURCE)
    else:
        station.define(STEP, source=SOURCE | {"since": SOURCE["since"] | {"full_every": "0s"}})
        station.run()
    assert station.run()["rows_read"] == 10


def test_a_dry_run_does_not_use_up_the_starting_point(station):
    assert station.run("--dry-run")["rows_read"] == station.run()["rows_read"] == 1


@pytest.mark.parametrize("required", [False, True])
def test_imis_is_asked_only_for_what_changed(station, imis, required):
    from datastation.demo.imis_simulator import MEMBERS, Prompt

    imis.queries[MEMBERS].prompts = [Prompt("Since", "UpdatedOn", since=True, required=required)]
    imis.association.members[0]["UpdatedOn"] = None
    station.connections["imis"] = imis.connection
    source = {"connection": "imis", "query": MEMBERS, "since": {"column": "UpdatedOn", "parameter": "Since"}}
    station.define(to_crm(), name="imis", source=source)
    assert station.run(job="imis")["rows_read"] == (1199 if required else 1200)
    imis.association.edit_members(3)
    ran = station.run(job="imis")
    assert (ran["step"]["sent"], ran["rows_read"] < 20) == (3, True)


def test_lists_cannot_be_collected_from_part_of_the_rows(station):
    applied = station.try_define(to_crm(collect={"dates": "UpdatedOn"}), source=SOURCE)
    assert (applied.status, "take out `since`" in applied.err) == (2, True)
