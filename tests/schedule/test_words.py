import re
from argparse import Namespace

import pytest

from datastation import Schedule
from datastation.cli.cron import cron
from datastation.contracts.errors import DefinitionError


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 0 6 * * ?", "At 06:00, every day"),
        ("0 0 16 ? * 1 *", "At 16:00, on Sunday"),
        ("0 30 2/6 ? * * *", "At 02:30, 08:30, 14:30 and 20:30, every day"),
        ("0 /15 * * * ?", "Every 15 minutes"),
        ("0 0 * * * ?", "Every hour"),
        ("0 0/45 * * * ?", "At 0 and 45 minutes past the hour"),
        ("0 0/15 8-17 ? * 2-6", "Every 15 minutes, between 08:00 and 17:59, on Monday through Friday"),
        ("0 0 6 ? * 1/3", "At 06:00, on Sunday, Wednesday and Saturday"),
        ("0 0 6 ? * 6L", "At 06:00, on the last Friday of the month"),
        ("0 0 6 L-3W * ?", "At 06:00, on the weekday nearest 3 days before the last day of the month"),
        ("0 0 6 1,15 JAN ? 2050", "At 06:00, on days 1 and 15 of the month, in January, in 2050"),
        ("5 0 6 LW * ? 2030/3", "At 06:00:05, on the last weekday of the month, every 3 years from 2030"),
    ],
)
def test_a_schedule_reads_as_what_it_does(expression, words):
    assert Schedule(expression, "UTC").describe() == words


@pytest.mark.parametrize(
    ("expression", "warning"),
    [
        ("* 0/10 * * * ? *", r"every second .* write '0 0/10 \* \* \* \? \*'"),
        ("0 * 6 * * ?", r"every minute .* write '0 0 6 \* \* \? \*'"),
        ("0 0/45 * * * ?", "does not always wait 45 minutes"),
        ("0 0 6 31 * ?", "skips months that have no day 31"),
        ("0 0 6 30 2 ?", "never fires"),
    ],
)
def test_a_likely_slip_gets_a_warning(expression, warning):
    (found,) = Schedule(expression, "UTC").warnings()
    assert re.search(warning, found)


@pytest.mark.parametrize("expression", ["0 0/15 * * * ?", "0 * 9-17 * * ?", "0 0 6 31 12 ?", "0 0 6 L * ?"])
def test_an_ordinary_schedule_gets_no_warning(expression):
    assert Schedule(expression, "UTC").warnings() == []


@pytest.mark.parametrize(
    ("unix", "quartz"),
    [
        ("*/15 * * * *", "'0 */15 * * * ?'"),
        ("30 6 1 * *", "'0 30 6 1 * ?'"),
        ("0 6 * * 1-5", "'0 0 6 ? * 2-6'"),
        ("0 6 * * 0", "'0 0 6 ? * 1'"),
        ("0 6 * * 5-7", "'0 0 6 ? * 1,6-7'"),
        ("0 6 * * mon-fri", "'0 0 6 ? * MON-FRI'"),
        ("0 6 1 * 1", "the two schedules '0 0 6 1 * ?' and '0 0 6 ? * 2'"),
        ("@weekly", "'0 0 0 ? * 1'"),
    ],
)
def test_a_unix_crontab_is_refused_with_the_quartz_one_that_means_the_same(unix, quartz):
    with pytest.raises(ValueError, match=f"Unix crontab.* write {re.escape(quartz)}"):
        Schedule(unix, "UTC")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("0 0 6 * * *", "day-of-week fields must be '?': write '0 0 6 * * ?'"),
        ("0 0 6 * * MON", "write '0 0 6 ? * MON'"),
        ("0 0 24 * * ?", "hours field, '24' is not allowed: write a number from 0 to 23"),
        ("0 0 6 ? * 0", "from 1 (SUN) to 7"),
        ("0 0 6 ? * MONDAY", "three-letter name"),
        ("0 0/0 6 * * ?", "minutes field, the step"),
        ("0 1,,2 6 * * ?", "remove the comma"),
        ("0 0 6 1,15W * ?", "L and W stand alone"),
        ("0 0 6 0W * ?", "day-of-month field"),
        ("0 0 6 * * ? 27", "year field"),
        ("0 0 6 * * ? 2030-2028", "write 2028-2030"),
        ("0 0 6 * * ? * *", "this has 8"),
        ("0 99 * * *", "6 or 7 fields"),
        ("", "6 or 7 fields"),
        ("0 0 ６ * * ?", "hours field"),
        ("0," * 600 + "0 0 6 * * ?", "at most 1000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_crontab_is_refused_with_the_field_and_the_fix(expression, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Schedule(expression, "UTC")


def test_the_command_prints_the_words_the_standing_and_the_next_times(capsys):
    assert cron(Namespace(expression="0 0 6 31 * ? 2150", timezone="Asia/Tokyo", count=2)) == 0
    assert capsys.readouterr().out.splitlines() == [
        "At 06:00, on day 31 of the month, in 2150 (Asia/Tokyo)",
        "Draft: its first time is years away.",
        "Warning: It skips months that have no day 31. For the last day of each month, write L.",
        "  Sat 2150-01-31 06:00:00+09:00",
        "  Tue 2150-03-31 06:00:00+09:00",
    ]


@pytest.mark.parametrize(
    ("expression", "zone", "count", "message"),
    [
        ("0 6 * * *", "UTC", 5, "Unix crontab"),
        ("0 0 6 * * ?", "Central", 5, "IANA time zone"),
        ("0 0 6 * * ?", "UTC", 0, "--count"),
    ],
)
def test_the_command_refuses_bad_input(expression, zone, count, message):
    with pytest.raises(DefinitionError, match=message):
        cron(Namespace(expression=expression, timezone=zone, count=count))
