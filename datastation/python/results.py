"""What a program gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

import polars as pl

from datastation.operations.previews import DryRun, Payload

_COUNTS = ("sent", "unchanged", "removed", "rejected", "held")
_INSTANT = pl.Datetime("us", "UTC")
_HISTORY: dict[str, Any] = {
    "run": pl.Int64,
    "job": pl.String,
    "status": pl.String,
    "trigger": pl.String,
    "started": _INSTANT,
    "ended": _INSTANT,
    "rows_read": pl.Int64,
    **dict.fromkeys(_COUNTS, pl.Int64),
    "error": pl.String,
}


@dataclass(frozen=True)
class Applied:
    changes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class StepResult:
    name: str
    status: str
    sent: int  # rows that the destination accepted
    unchanged: int
    removed: int
    rejected: int
    held: int
    error: str | None


@dataclass(frozen=True)
class RunResult:
    run: int | None  # a dry run has none
    job: str
    status: str
    trigger: str
    started: datetime | None
    ended: datetime | None
    rows_read: int
    error: str | None
    steps: list[StepResult]
    outputs: dict[str, Any]
    payloads: list[Payload]  # of a dry run: each step's first

    @property
    def succeeded(self) -> bool:
        return self.status == "succeeded"


def result_of(run: Any) -> RunResult:
    """Of a run in the history, or a dry run."""
    return RunResult(
        run.id,
        run.job,
        run.status,
        run.trigger,
        _instant(run.started),
        _instant(run.ended),
        run.rows_read,
        run.error,
        [StepResult(*(step[each.name] for each in fields(StepResult))) for step in run.steps],
        run.facts.get("outputs", {}),
        run.payloads if isinstance(run, DryRun) else [],
    )


def _instant(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def history_frame(runs: Sequence[Any]) -> pl.DataFrame:
    """A row for each run, with its steps' counts added up."""
    rows = [
        vars(result_of(run)) | {count: sum(step[count] for step in run.steps) for count in _COUNTS}
        for run in runs
    ]
    return pl.DataFrame({name: [row[name] for row in rows] for name in _HISTORY}, schema=_HISTORY)
