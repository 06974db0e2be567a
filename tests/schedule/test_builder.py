import json
from datetime import UTC, datetime, time
from pathlib import Path

import pytest

from datastation import Schedule
from datastation.schedule.builder import (
    Daily,
    EveryHours,
    EveryMinutes,
    Monthly,
    Once,
    Weekly,
    from_expression,
)


@pytest.mark.parametrize(
    ("plan", "expression"),
    [
        (Once(datetime(2030, 6, 8, 22, 15)), "0 15 22 8 6 ? 2030"),
        (EveryMinutes(15), "0 0/15 * * * ? *"),
        (EveryMinutes(1), "0 * * * * ? *"),
        (EveryHours(6, time(2, 30)), "0 30 2/6 * * ? *"),
        (EveryHours(1, time(0, 10)), "0 10 * * * ? *"),
        (Daily(time(6)), "0 0 6 * * ? *"),
        (Weekly(("SUN", "FRI"), time(16)), "0 0 16 ? * SUN,FRI *"),
        (Monthly(15, time(6)), "0 0 6 15 * ? *"),
        (Monthly("last", time(6)), "0 0 6 L * ? *"),
    ],
)
def test_the_builder_opens_what_it_wrote(plan, expression):
    assert plan.expression() == expression
    assert from_expression(expression) == plan


@pytest.mark.parametrize(
    "expression", ["0 0/45 * * * ?", "0 0/15 8-17 * * ?", "0 0 6 LW * ?", "0 0 6 * * ? 2050", "* * * * * ?"]
)
def test_a_schedule_that_the_builder_cannot_show_is_left_alone(expression):
    assert from_expression(expression) is None


def test_opening_a_schedule_in_the_builder_and_saving_it_never_changes_its_times():
    lines = (Path(__file__).parent.parent / "data" / "quartz" / "vectors.jsonl").read_text().splitlines()
    valid = [case["expression"] for case in map(json.loads, lines) if "next" in case]
    shown = {expression: plan for expression in valid if (plan := from_expression(expression))}
    assert len(shown) > 50
    after = datetime(2020, 1, 1, tzinfo=UTC)
    for expression, plan in shown.items():
        saved = Schedule(plan.expression(), "UTC")
        assert saved.upcoming(after, 70) == Schedule(expression, "UTC").upcoming(after, 70)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (EveryMinutes(45), "choose one of 1, 2, 3"),
        (EveryHours(0), "choose one of"),
        (Weekly((), time(6)), "at least one day"),
        (Monthly(32, time(6)), "from 1 to 31"),
    ],
)
def test_a_plan_that_no_crontab_can_keep_is_refused(plan, message):
    with pytest.raises(ValueError, match=message):
        plan.expression()
