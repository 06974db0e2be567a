"""Backs up every table, and restores them as a copy that does nothing unasked."""

from pathlib import Path

from sqlalchemy import Connection, MetaData, Table, func, inspect, literal, select

from datastation.contracts.errors import DefinitionError
from datastation.ledger.upkeep import catch_up_if_idle
from datastation.operations import audit
from datastation.operations.backups import archive, copying
from datastation.operations.history import instant
from datastation.operations.idleness import alone
from datastation.operations.scheduling import pause_restored_copy
from datastation.store import migrations
from datastation.store.alert_tables import alert_outbox
from datastation.store.claims import break_claim
from datastation.store.database import Store, all_tables
from datastation.store.queue import ACTIVE, end_queued
from datastation.store.tables import hash_edits, installation, jobs, ledgers, runs, shared
from datastation.store.trigger_tables import TAKEN, dropped_files
from datastation.store.user_tables import sessions
from datastation.store.worker_tables import app_places, workers

_CUT_OFF = "The run had not ended when the backup was made from which this installation was restored."


def back_up(store: Store, path: Path, by: str) -> None:
    """One moment's state. It holds up no run."""
    with archive.writing(path) as file, store.read() as db:
        for table in all_tables():
            file.add(table.name, copying.rows_of(db, table))
        file.add_manifest(copying.manifest_of(store, db, "backup"))
    with store.write() as db:
        audit.record(store, db, by, "backed up", "installation", path.name)


def restore(store: Store, path: Path, by: str, *, replace: bool = False, doubt: bool = False) -> float:
    """All or nothing. Returns when the backup was made."""
    with archive.reading(path, "backup") as file, alone(store) as db:
        if not replace:
            _require_empty(db)
        _rebuild(db, file)
        _bring_to_rest(store, db)
        doubted = _doubt_all_hashes(db) if doubt else set()
        detail = f"made {instant(file.manifest.made)}{', hashes in doubt' if doubt else ''}"
        audit.record(store, db, by, "restored", "installation", path.name, detail=detail)
    for job_id in doubted:
        catch_up_if_idle(store, job_id)
    store.reclaim_space()
    return file.manifest.made


def _require_empty(db: Connection) -> None:
    """A service that was only started has left nothing but the installation's own values."""
    held = [
        table.name
        for table in all_tables()
        if table is not installation and db.scalar(select(literal(1)).select_from(table).limit(1))
    ]
    if held:
        raise DefinitionError(
            f"This installation's database is not empty: it has {', '.join(held)}. "
            "Restore into a new one, or add --replace to discard all that it holds."
        )


def _rebuild(db: Connection, file: archive.Reader) -> None:
    """The rows go into the tables of their own release, which are then migrated as in any upgrade."""
    # Run ids name files at partners, so those that were used since the backup stay used.
    used = copying.counters(db, all_tables())
    last_fence = db.scalar(select(func.max(jobs.c.fence))) or 0
    for table in reversed(all_tables()):
        table.drop(db)
    db.exec_driver_sql("DELETE FROM alembic_version")
    for table in _make_tables(db, file.manifest.revision):
        copying.load(db, table, file.batches(table.name))
        copying.raise_counter(
            db, table, max(each.get(table.name, 0) for each in (used, file.manifest.counters))
        )
    migrations.upgrade(db, "head")
    # A frozen run may yet wake, and must not find its claim's number given out again.
    db.execute(jobs.update().where(jobs.c.fence < last_fence).values(fence=last_fence))


def _make_tables(db: Connection, revision: str) -> list[Table]:
    others = set(inspect(db).get_table_names())
    migrations.upgrade(db, revision)
    made = MetaData()
    made.reflect(db, only=lambda name, _: name not in others)
    return made.sorted_tables


def _bring_to_rest(store: Store, db: Connection) -> None:
    pause_restored_copy(store, db)
    store.set_value(db, "service seen", 0)
    store.set_value(db, "services", {})
    _give_back_dropped_files(db)
    for job_id in db.scalars(select(jobs.c.id).where(jobs.c.holder.is_not(None))).all():
        break_claim(store, db, job_id, "cancelled", _CUT_OFF, "Restored")
    for run_id in db.scalars(select(runs.c.id).where(runs.c.status == "queued")).all():
        end_queued(store, db, run_id, "cancelled", _CUT_OFF, cause="Restored")
    # What follows from these runs is the original's to do.
    db.execute(runs.update().where(runs.c.followed != 2).values(followed=2))
    for table in (alert_outbox, workers, app_places):
        db.execute(table.delete())
    db.execute(shared.delete().where(shared.c.value.is_(None)))  # locks and turns
    db.execute(sessions.delete())  # some have been ended since


def _give_back_dropped_files(db: Connection) -> None:
    """Those of the runs that are about to be cancelled. Nothing else would ever take them again."""
    files = dropped_files.c
    for run in db.execute(select(runs.c.job_id, runs.c.request).where(runs.c.status.in_(ACTIVE))).all():
        if file := run.request.get("file"):
            its_file = (files.job_id == run.job_id) & (files.path == file["path"])
            db.execute(dropped_files.delete().where(its_file, files.state == TAKEN))


def _doubt_all_hashes(db: Connection) -> set[int]:
    """As waiting edits, which no run can overtake. Returns their jobs."""
    hashing = ledgers.c.step.is_not(None) & ledgers.c.target.is_not(None)
    edits = select(ledgers.c.id, literal("doubt")).where(hashing)
    db.execute(hash_edits.insert().from_select(["ledger_id", "action"], edits))
    return set(db.scalars(select(ledgers.c.job_id).where(hashing)))
