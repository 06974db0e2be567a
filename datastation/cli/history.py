"""`history`."""

import json
from argparse import Namespace
from typing import Any

from datastation.cli.common import open_store, print_table, printable
from datastation.operations import history as past
from datastation.store.database import Store

_COUNTS = ("sent", "unchanged", "removed", "rejected", "held")
_ERROR_WIDTH = 80


def history(args: Namespace) -> int:
    with open_store() as store:
        if args.run is not None:
            _show_run(store, args.run, args.json)
        elif args.json:
            print(json.dumps([past.summary(run) for run in past.history(store, args.job, args.limit)]))
        else:
            heading = ("Run", "Job", "Status", "Trigger", "Started", "Took", "Read", "Sent", "Error")
            print_table(heading, map(_listed, past.history(store, args.job, args.limit)))
    return 0


def _listed(run: Any) -> tuple[object, ...]:
    sent = sum(step["sent"] for step in run.steps)
    error = " ".join((run.error or "").split())[:_ERROR_WIDTH]
    return (
        str(run.id),
        run.job,
        run.status,
        run.trigger,
        past.instant(run.started),
        _took(run),
        run.rows_read,
        sent,
        error,
    )


def _took(run: Any) -> str:
    return f"{run.ended - run.started:.1f} s" if run.started and run.ended else ""


def print_steps(steps: list[dict[str, Any]], *more: str) -> None:
    names = ("name", "status", *_COUNTS, *more)
    if steps:
        print_table(
            ["Step", *map(str.capitalize, names[1:])], ([step[name] for name in names] for step in steps)
        )


def _show_run(store: Store, run_id: int, as_json: bool) -> None:
    run, log = past.get_run(store, run_id), past.log_of(store, run_id)
    if as_json:
        lines = [
            {"time": past.instant(e.time), "step": e.step, "level": e.level, "message": e.message}
            for e in log
        ]
        steps = [
            {name: step[name] for name in ("name", "status", *_COUNTS, "requests", "bytes", "error")}
            for step in run.steps
        ]
        print(json.dumps(past.summary(run) | {"started_by": run.started_by, "steps": steps, "log": lines}))
        return
    by = f" by {run.started_by}" if run.started_by else ""
    print(f"Run {run.id} of {run.job}: {run.status}, {run.rows_read:,} rows read.")
    print(f"Trigger: {run.trigger}{by}. Started: {past.instant(run.started)}. Took: {_took(run)}")
    if run.error:
        print(printable(run.error))
    if "message" in run.facts:
        print(printable(run.facts["message"]))
    for name, value in run.facts.get("outputs", {}).items():
        print(printable(f"Output {name}: {value}"))
    print()
    print_steps(run.steps, "requests", "bytes")
    print()
    print_table(
        ("Time", "Level", "Step", "Message"),
        ((past.instant(e.time), e.level, e.step, e.message + " (offline)" * e.offline) for e in log),
    )
