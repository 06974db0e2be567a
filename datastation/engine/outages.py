"""A run rides out a database that is away for less than its lease, and keeps its log through a longer outage."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import event, select

from datastation.engine.journal import Journal
from datastation.store.database import Store, StoreError
from datastation.store.tables import log_lines, runs

_LOOK_SECONDS = 0.2
_TRIES = 3


@contextmanager
def waiting_for_database(store: Store, journal: Journal) -> Iterator[None]:
    """Inside it, a transaction waits for a server that is restarting."""
    away_since: float | None = None

    def connect(dialect: Any, _: object, arguments: Any, options: Any) -> Any:
        nonlocal away_since
        while True:
            try:
                connection = dialect.connect(*arguments, **options)
            except dialect.loaded_dbapi.OperationalError:
                journal.go_offline()
                away_since = away_since or time.monotonic()
                if time.monotonic() - away_since > store.settings.lease.total_seconds():
                    raise
                time.sleep(_LOOK_SECONDS)
            else:
                away_since = None
                return connection

    event.listen(store.engine, "do_connect", connect)
    try:
        yield
    finally:
        event.remove(store.engine, "do_connect", connect)


def repeated_if_cut(transaction: Callable[[], None]) -> None:
    for _ in range(_TRIES - 1):
        with suppress(StoreError):
            return transaction()
        time.sleep(_LOOK_SECONDS)
    return transaction()


def hand_in(store: Store, run_id: int, lines: list[dict[str, Any]]) -> None:
    """For lines that a run could not save under its claim. Failing this, they wait in the home folder."""
    try:
        _insert(store, run_id, lines)
    except StoreError:
        with suppress(OSError):  # the disk may be what is wrong
            _kept(store).mkdir(mode=0o700, exist_ok=True)
            draft = _kept(store) / f"{uuid.uuid4().hex}.part"
            draft.write_text(json.dumps([run_id, [line | {"offline": True} for line in lines]]))
            draft.rename(draft.with_suffix(".json"))


def hand_in_kept_lines(store: Store) -> None:
    from filelock import FileLock

    for path in _kept(store).glob("*.json"):
        # A service and several workers may share the folder.
        with FileLock(_kept(store) / "lock"), suppress(FileNotFoundError):
            with suppress(ValueError):  # a power cut left it empty
                _insert(store, *json.loads(path.read_text()))
            path.unlink()


def _kept(store: Store) -> Path:
    return store.settings.home / "offline"


def _insert(store: Store, run_id: int, lines: list[dict[str, Any]]) -> None:
    with store.write() as db:
        if db.scalar(select(runs.c.id).where(runs.c.id == run_id)):
            db.execute(log_lines.insert().values(run_id=run_id), lines)
