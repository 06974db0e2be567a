"""Starts an awaited run that nothing else starts, in a process of its own.

There may be no service, or the runs that wait may fill all its places. A run that waits lends its place,
so waiting cannot deadlock. The run is claimed from the queue like any other, and so happens only once.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Row

from datastation.contracts.errors import Failure
from datastation.definitions.jobs import DEFAULT_QUEUE
from datastation.store.database import Store
from datastation.store.processes import this_process
from datastation.store.queue import NotQueued, claim_run
from datastation.store.tables import runs

_PATIENCE_SECONDS = 0.5  # a service with a free place is quicker than this


class StandIn:
    def __init__(self, store: Store, queue: str) -> None:
        self._store, self._queue = store, queue
        self._noticed: dict[int, float] = {}
        self._started: tuple[int, subprocess.Popen[bytes]] | None = None

    def see_to(self, awaited: Sequence[Row[Any]]) -> None:
        """One at a time, oldest first."""
        ready = next((run for run in awaited if run.startable and self._belongs_here(run)), None)
        if ready is None:
            self._noticed.clear()
            return
        if self._started:
            run_id, process = self._started
            if process.returncode is None:
                return
            if process.returncode and run_id == ready.id:
                raise Failure(
                    f"The process of run {run_id} of '{ready.job}' could not start "
                    f"(exit status {process.returncode}). Run that job by itself to see why."
                )
        if time.monotonic() - self._noticed.setdefault(ready.id, time.monotonic()) > _PATIENCE_SECONDS:
            self._started = ready.id, self._start(ready.id)

    def _belongs_here(self, run: Row[Any]) -> bool:
        """A job of another queue may need a server that only its own workers reach."""
        return not self._store.settings.broker or (run.queue or DEFAULT_QUEUE) == self._queue

    def _start(self, run_id: int) -> subprocess.Popen[bytes]:
        # In a session of its own: it may be someone else's run, which must not end with the one that waits.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        order = pickle.dumps((self._store.settings, run_id))
        threading.Thread(target=process.communicate, args=(order,), daemon=True).start()
        return process


def _main() -> None:
    from datastation.engine.execute import execute

    settings, run_id = pickle.load(sys.stdin.buffer)
    store = Store(settings)
    with suppress(NotQueued):
        if claim := claim_run(store, run_id):
            with claim.write() as db:  # as for a command's run, no retry is queued unless a service is there
                db.execute(runs.update().where(runs.c.id == run_id).values(owner=this_process()))
            execute(claim, run_id, on_stuck=lambda: os._exit(1))
    os._exit(0)  # a request that a cancelled run abandoned must not keep the process alive


if __name__ == "__main__":
    _main()
