"""Tells people and monitors what became of runs."""

from sqlalchemy import Connection

from datastation.operations.sign_ins import pauses
from datastation.store.database import Store


def paused_connections(store: Store, db: Connection, now: float) -> set[str]:
    """Those that no scheduled run may start on, whether it is due or already queued."""
    return set(pauses(db, now))


def tick(store: Store, now: float) -> None:
    """Follows the runs that have started or ended."""
