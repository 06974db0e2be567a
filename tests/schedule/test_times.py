import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from datastation import Schedule

DATA = Path(__file__).parent.parent / "data" / "quartz"
NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)


def cases(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def times(expression, zone, after, count=8):
    found = Schedule(expression, zone).upcoming(datetime.fromisoformat(after), count)
    return [f"{due:%Y-%m-%dT%H:%M:%S}Z" for due in found]


@pytest.mark.parametrize(("name", "count"), [("vectors.jsonl", 630), ("daylight-saving.jsonl", 28)])
def test_every_reference_schedule_fires_at_its_reference_times(name, count):
    valid = [case for case in cases(name) if "next" in case]
    assert len(valid) == count
    assert [c for c in valid if times(c["expression"], c["zone"], c["after"]) != c["next"]] == []


def test_every_reference_schedule_can_be_put_in_words():
    for case in cases("vectors.jsonl"):
        if "next" in case:
            assert Schedule(case["expression"], "UTC").describe()[0].isupper()


def test_what_quartz_refuses_is_refused_with_the_field_named():
    invalid = [case["expression"] for case in cases("vectors.jsonl") if case.get("invalid")]
    assert len(invalid) == 70
    for expression in invalid:
        with pytest.raises(ValueError, match="field"):
            Schedule(expression, "UTC")


def test_a_time_that_the_clock_skips_runs_once_right_after_the_gap():
    assert times("0 30 2 * * ? *", "America/New_York", "2027-03-14T00:00Z", 2) == [
        "2027-03-14T07:00:00Z",
        "2027-03-15T06:30:00Z",
    ]


def test_in_a_repeated_hour_a_daily_job_fires_once_and_an_hourly_job_twice():
    after = "2027-11-07T05:00Z"
    assert times("0 30 1 * * ? *", "America/New_York", after, 2)[1] == "2027-11-08T06:30:00Z"
    assert times("0 30 * * * ? *", "America/New_York", after, 2)[1] == "2027-11-07T06:30:00Z"


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Australia/Lord_Howe", "2027-04-03"),  # changes by half an hour
        ("Australia/Lord_Howe", "2027-10-02"),
        ("America/Santiago", "2027-04-03"),  # changes at midnight
        ("Europe/Dublin", "2027-10-30"),
        ("Pacific/Apia", "2011-12-29"),  # left out a whole day
    ],
)
def test_a_quarter_hourly_job_keeps_its_pace_through_unusual_changes_of_the_clock(zone, start):
    after = datetime.fromisoformat(start).replace(tzinfo=UTC)
    expected = [after + timedelta(minutes=15 * number) for number in range(1, 201)]
    assert Schedule("0 0/15 * * * ?", zone).upcoming(after, 200) == expected


def test_the_time_asked_about_may_be_in_any_zone_and_have_a_fraction():
    after = datetime(2027, 11, 7, 1, 29, 59, 999999, tzinfo=ZoneInfo("America/New_York"), fold=1)
    due = Schedule("0 30 * * * ?", "America/New_York").next_after(after)
    assert due == datetime(2027, 11, 7, 6, 30, tzinfo=UTC)


def test_a_time_without_a_zone_is_refused():
    with pytest.raises(ValueError, match="needs a zone"):
        Schedule("0 0 6 * * ?", "UTC").next_after(datetime(2027, 1, 1))


def test_a_step_after_a_name_counts():
    assert times("0 0 0 1 JAN/6 ?", "UTC", "2027-01-02T00:00Z", 1) == ["2027-07-01T00:00:00Z"]


@pytest.mark.parametrize(
    ("expression", "standing"),
    [
        ("0 0 6 * * ?", "active"),
        ("0 0 6 1 1 ? 2030", "active"),
        ("0 0 6 ? 2 SAT#5", "active"),
        ("0 0 6 * * ? 2050", "draft"),
        ("0 0 6 * * ? 2026", "ended"),
        ("0 0 0 30 2 ?", "ended"),
    ],
)
def test_a_schedule_is_active_a_draft_or_ended(expression, standing):
    assert Schedule(expression, "UTC").standing(NOW) == standing


@pytest.mark.parametrize(
    ("expression", "gap"),
    [
        ("* 0/10 * * * ? *", timedelta(seconds=1)),
        ("0 0/45 * * * ?", timedelta(minutes=15)),
        ("0 0 * * * ?", timedelta(hours=1)),
        ("0 0 0,23 * * ?", timedelta(hours=1)),
        ("0 0 0,23 ? * MON", timedelta(hours=23)),
        ("0 0 6 L * ?", timedelta(days=28)),
        ("0 0 6 1 1 ? 2030", None),
        ("0 * 6 30 2 ?", None),
    ],
)
def test_the_shortest_gap_between_runs_is_known(expression, gap):
    assert Schedule(expression, "America/Chicago").shortest_gap() == gap
