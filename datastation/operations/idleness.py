"""For work that needs the installation to itself."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, select

from datastation.contracts.errors import Failure
from datastation.operations.scheduling import service_is_running
from datastation.store.database import Store
from datastation.store.processes import has_died
from datastation.store.tables import jobs

_LOOK_SECONDS = 0.2


@contextmanager
def alone(store: Store) -> Iterator[Connection]:
    """One transaction, refused while a service or a run is at work. None can start meanwhile."""
    _require_no_service(store)
    with store.write_alone() as db:
        held = db.execute(select(jobs.c.name, jobs.c.holder).where(jobs.c.lease_until > store.now))
        if busy := [name for name, holder in held if not has_died(holder)]:
            raise Failure(
                f"Runs are under way: {', '.join(busy)}. Wait for them or cancel them, then try again."
            )
        yield db


def _require_no_service(store: Store) -> None:
    """A fresh sign of life may be the last of one that was just stopped, so this waits for the next."""
    signs: set[float] = set()
    while len(signs) < 2:
        with store.read() as db:
            if not service_is_running(store, db):
                return
            signs.add(store.get_value(db, "service seen"))
        time.sleep(_LOOK_SECONDS)
    raise Failure("A service is running on this database. Stop it and any workers, then try again.")
