"""Starts queued runs, oldest first, up to the limit of runs at once."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from sqlalchemy import Row, bindparam, select

from datastation.store.database import Store
from datastation.store.tables import jobs, runs

Gate = Callable[[Store, Row[Any]], bool]  # whether a run may start now; it may end the run instead

_NEXT = (
    select(runs.c.id, runs.c.job_id, runs.c.trigger, runs.c.due, jobs.c.name.label("job"), jobs.c.document)
    .join(jobs)
    .where(runs.c.status == "queued", runs.c.owner.is_(None), jobs.c.holder.is_(None))
    .where(runs.c.job_id.not_in(bindparam("passed_over", expanding=True)))
    .order_by(runs.c.id)
    .limit(1)
)


class Launcher(Protocol):
    def carry_out(self, run: Row[Any], abort: threading.Event) -> None:
        """Has the run executed somewhere, and returns once it is over. Called on a thread for each run."""


class Runner:
    def __init__(
        self, store: Store, launcher: Launcher, gates: Sequence[Gate], on_end: Callable[[], None]
    ) -> None:
        self._store, self._launcher, self._gates, self._on_end = store, launcher, gates, on_end
        self._busy_jobs: set[int] = set()
        self._changed = threading.Condition()
        self._closed = False
        self._abort = threading.Event()

    @property
    def under_way(self) -> int:
        return len(self._busy_jobs)

    def start_queued(self) -> None:
        with self._changed:
            passed_over = list(self._busy_jobs)
        while self.under_way < self._store.settings.runs_at_once:
            with self._store.read() as db:
                run: Any = db.execute(_NEXT, {"passed_over": passed_over}).first()
            if run is None:
                return
            passed_over.append(run.job_id)
            if all(gate(self._store, run) for gate in self._gates):
                self._start(run)

    def _start(self, run: Row[Any]) -> None:
        with self._changed:
            if not self._closed:
                threading.Thread(
                    target=self._carry_out, args=(run,), name=f"run {run.id}", daemon=True
                ).start()
                self._busy_jobs.add(run.job_id)

    def _carry_out(self, run: Row[Any]) -> None:
        try:
            self._launcher.carry_out(run, self._abort)
        finally:
            with self._changed:
                self._busy_jobs.discard(run.job_id)
                self._changed.notify_all()
        self._on_end()

    def drain(self, seconds: float | None) -> bool:
        """Starts no more. True once none is under way."""
        with self._changed:
            self._closed = True
            return self._changed.wait_for(lambda: not self._busy_jobs, seconds)

    def abort(self) -> None:
        self._abort.set()
