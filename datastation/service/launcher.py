"""Carries out each run in a child process, and stops from outside one that does not stop by itself."""

import logging
import threading
import time
from contextlib import closing, suppress
from datetime import timedelta
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Row, select

from datastation.contracts.options import Duration, duration_text
from datastation.definitions.jobs import Job
from datastation.engine.stopping import Cancelled, TimedOut
from datastation.service.children import Child, prepare
from datastation.store.claims import DIED, break_claim
from datastation.store.database import Store, StoreError
from datastation.store.processes import sweep_scratch
from datastation.store.queue import ACTIVE, end_queued
from datastation.store.tables import jobs, runs

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
GRACE_SECONDS = 5.0  # longer than the run gives itself, as its own record is the fuller one
_TIDYING_SECONDS = 60.0  # for a process to prune and leave, once its run has ended
_DURATION = TypeAdapter[timedelta](Duration)


class _Ending(NamedTuple):
    status: str
    error: str
    cause: str


_DIED = _Ending("failed", DIED, "Died")
_ABORTED = _Ending(
    "failed", "The service was stopped before the run had ended. The next run sends what is due.", "Died"
)


class ProcessLauncher:
    def __init__(self, store: Store) -> None:
        self._store = store
        prepare()

    def carry_out(self, run: Row[Any], abort: threading.Event) -> None:
        try:
            child = Child(self._store.settings, run.id)
        except (OSError, EOFError) as error:
            self._record(run, abort, not_started=str(error))
            return
        with closing(child):
            ending = self._watch(child, run, abort)
        crashed = child.status != 0 and ending != _ABORTED
        self._record(run, abort, child.name, ending, f"exit status {child.status}" if crashed else None)

    def _watch(self, child: Child, run: Row[Any], abort: threading.Event) -> _Ending:
        """Returns when the process has ended or must be. The ending counts if it has recorded none."""
        began = time.monotonic()
        timeout = _timeout_of(run.document)
        ending, deadline = _DIED, None
        while not child.wait(_LOOK_SECONDS):
            if abort.is_set():
                return _ABORTED
            now = time.monotonic()
            if deadline is not None:
                if now > deadline:
                    break
            elif now - began > timeout.total_seconds():
                ending = _Ending("failed", str(TimedOut(duration_text(timeout))), TimedOut.__name__)
                deadline = now + GRACE_SECONDS
            elif state := self._state_of(run):
                if state.cancel:
                    ending = _Ending("cancelled", str(Cancelled()), Cancelled.__name__)
                    deadline = now + GRACE_SECONDS
                elif state.status not in ACTIVE:
                    lost = state.facts.get("cause") == _DIED.cause
                    deadline = now + (GRACE_SECONDS if lost else _TIDYING_SECONDS)
        return ending

    def _state_of(self, run: Row[Any]) -> Row[Any, Any, Any] | None:
        state = select(runs.c.status, runs.c.cancel, runs.c.facts)
        with suppress(StoreError), self._store.read() as db:
            return db.execute(state.where(runs.c.id == run.id)).first()
        return None

    def _record(
        self,
        run: Row[Any],
        abort: threading.Event,
        process: str | None = None,
        ending: _Ending = _DIED,
        not_started: str | None = None,
    ) -> None:
        """Keeps the run's place until the database answers, or it would be started again and again."""
        while True:
            try:
                self._close_books(run, process, ending, not_started)
            except StoreError:
                if not abort.wait(_LOOK_SECONDS):
                    continue
            return

    def _close_books(
        self, run: Row[Any], process: str | None, ending: _Ending, not_started: str | None
    ) -> None:
        store = self._store
        held = select(jobs.c.id).where(jobs.c.id == run.job_id, jobs.c.holder == (process or ""))
        with store.write() as db:
            if died := db.scalar(held.with_for_update()):
                break_claim(store, db, run.job_id, *ending)
            elif not_started:
                error = f"The run's process could not start ({not_started}). The service's log may say why."
                end_queued(store, db, run.id, "failed", error, cause="NotStarted")
            status = db.scalar(select(runs.c.status).where(runs.c.id == run.id))
        if died:
            sweep_scratch(store.settings.home)
        if status and status not in ACTIVE:
            log.info("Run %d of %s: %s.", run.id, run.job, status)


def _timeout_of(document: dict[str, Any]) -> timedelta:
    try:
        return _DURATION.validate_python(document.get("timeout"))
    except ValidationError:
        default: timedelta = Job.model_fields["timeout"].default
        return default
