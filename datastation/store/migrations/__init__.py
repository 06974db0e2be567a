"""Brings a database to this release's tables. Alembic is loaded only when there is work for it."""

from pathlib import Path

from sqlalchemy import Connection, Engine, inspect

from datastation.contracts.errors import DataStationError

_FOLDER = Path(__file__).parent
_MIGRATION_LOCK = 0x64617461  # any number that all processes agree on


def revisions() -> list[str]:
    return sorted(path.name.split("_")[0] for path in (_FOLDER / "versions").glob("r*.py"))


def bring_up_to_date(engine: Engine) -> None:
    known = revisions()
    with engine.connect() as db:
        current = _revision(db)
    if current == known[-1]:
        return
    if current is not None and current not in known:
        raise DataStationError(
            "The database was written by a newer DataStation. Upgrade this one to open it."
        )
    with engine.connect() as db:
        db.detach()  # its settings must not return to the pool
        _lock(db)
        upgrade(db)
        db.commit()


def _revision(db: Connection) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _lock(db: Connection) -> None:
    if db.dialect.name != "sqlite":
        db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        return
    from filelock import FileLock

    # Changing the journal mode does not wait for other processes, as other statements do.
    with FileLock(f"{db.engine.url.database}.lock", mode=0o600):
        db.exec_driver_sql("PRAGMA page_size = 16384")  # segments are large
        db.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
        db.exec_driver_sql("PRAGMA journal_mode = WAL")
    # Rebuilding a table with foreign keys on would delete its children.
    db.exec_driver_sql("PRAGMA foreign_keys = OFF")
    db.exec_driver_sql("BEGIN IMMEDIATE")


def upgrade(db: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, revision)
