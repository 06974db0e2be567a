import pytest

IMIS = {"type": "imis", "url": "https://imis.example.org", "username": "reader", "password": "not-used"}


@pytest.mark.parametrize(
    ("schedule", "warning"),
    [
        ("* 0/10 * * * ? *", "the first field is seconds"),
        ("0 0 6 1 1 ? 2099", "It is a draft: it starts nothing before 2099."),
        ("0 0 6 1 1 ? 2020", "It has ended"),
    ],
)
def test_saving_a_surprising_schedule_says_so(station, schedule, warning):
    assert warning in station.define(schedule=schedule).err


@pytest.mark.parametrize(
    ("source", "schedule", "warned"),
    [
        ("imis", "0 0/15 * * * ?", True),
        ("imis", ["0 0 6 * * ?", "0 15 6 * * ?"], True),
        ("imis", ["0 0 * * * ?", "0 0 6 * * ?", {"cron": "0 15 6 * * ?", "enabled": False}], False),
        ("db", "0 0/15 * * * ?", False),
    ],
)
def test_reading_imis_more_than_hourly_is_warned_of(station, source, schedule, warned):
    station.connections["imis"] = IMIS
    query = {"imis": "$/Members/All", "db": "select 1"}[source]
    said = station.define(schedule=schedule, source={"connection": source, "query": query}).err
    assert ("reads iMIS as little as 15m apart" in said) == warned
    assert ("vendor" in said) == warned
