"""The tables. Times are seconds since 1970, so that they mean the same on every database."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)
Id = BigInteger().with_variant(Integer(), "sqlite")


def required(name: str, kind: Any, default: Any = None, **more: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default, **more)


def owner(name: str, table: str) -> Column[Any]:
    return Column(name, Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False)


def numbered(name: str, *columns: Any) -> Table:
    """A table whose ids are never used twice."""
    return Table(name, metadata, Column("id", Id, primary_key=True), *columns, sqlite_autoincrement=True)


installation = Table(
    "installation", metadata, Column("name", Text, primary_key=True), required("value", JSON)
)

connections = numbered(
    "connections",
    required("name", Text, unique=True),
    required("type", Text),
    required("document", JSON),  # as in TOML, with its secrets sealed
    required("version", Integer, 1),
    required("updated", Double),
)

jobs = numbered(
    "jobs",
    required("name", Text, unique=True),
    required("app", Text),
    required("document", JSON),
    required("version", Integer, 1),  # counts saves
    required("created", Double),
    required("created_by", Text),
    required("updated", Double, index=True),
    Column("since", JSON(none_as_null=True)),  # where a changed-since read may start
    # The claim: who may run the job or edit its hashes, until when, under which number.
    required("fence", BigInteger, 0),
    Column("holder", Text, index=True),
    Column("lease_until", Double),
)

# One for each step, hashing or not. One with no step is retired, and goes when its job is idle.
ledgers = numbered(
    "ledgers",
    owner("job_id", "jobs"),
    Column("step", Text),
    Column("target", JSON(none_as_null=True)),  # the key, address and path that its hashes stand for
    required("buckets", Integer, 1),
    required("counts", JSON, {}),
    Column("changed", Double),
    required("memory", JSON, {}),  # what else the step carries from run to run
    Index(None, "job_id", "step", unique=True),
)

segments = numbered(
    "segments",
    owner("ledger_id", "ledgers"),
    required("bucket", Integer),
    required("entries", Integer),
    required("data", LargeBinary),
    Index(None, "ledger_id", "bucket"),
)

# Edits that wait for the job to be idle.
hash_edits = numbered(
    "hash_edits",
    owner("ledger_id", "ledgers"),
    required("action", Text),
    Column("only", JSON(none_as_null=True)),  # these keys; none: all of them
    Index(None, "ledger_id"),
)

runs = numbered(
    "runs",
    owner("job_id", "jobs"),
    required("status", Text),
    required("trigger", Text),
    required("started_by", Text, ""),
    required("request", JSON, {}),
    Column("owner", Text),  # the process that waits to run it; none: the service
    required("due", Double),
    Column("started", Double),
    Column("ended", Double, index=True),
    required("cancel", Boolean, False),
    required("rows_read", BigInteger, 0),
    Column("error", Text),
    required("steps", JSON, []),
    required("facts", JSON, {}),
    required("concluded", Boolean, False),  # whatever follows from its end has been seen to
    Column("retried_by", Id),
    # How far alerts have followed it: 0 not at all, 1 its start, 2 its end.
    required("followed", Integer, 0, index=True),
    Index(None, "job_id", "id"),
    Index(None, "status", "id"),
    # Job History is counted and paged from these alone.
    Index(None, "due", "job_id"),
    Index(None, "status", "due", "job_id"),
)

log_lines = numbered(
    "log_lines",
    owner("run_id", "runs"),
    required("time", Double),
    Column("step", Text),
    required("level", Text),
    required("message", Text),
    required("offline", Boolean, False),  # written while the database was out of reach
    Index(None, "run_id", "id"),
)

payloads = numbered(
    "payloads",
    owner("run_id", "runs"),
    required("created", Double, index=True),
    required("step", Text),
    required("name", Text),  # a file's path, or a request's line and headers
    required("content_type", Text),
    required("size", BigInteger),
    required("data", LargeBinary),  # deflated
    Index(None, "run_id"),
)

rejections = numbered(
    "rejections",
    owner("run_id", "runs"),
    required("created", Double, index=True),
    required("step", Text),
    required("key", JSON),  # its parts; empty where the step has no key
    required("label", Text),  # the key as people read it, or the row's number
    required("reason", Text),
    required("row", JSON),
    Index(None, "run_id", "step"),
)

# Who changed or ran what. A job's or connection's entry holds its definition from then on.
audit = numbered(
    "audit",
    required("time", Double),
    required("who", Text),
    required("action", Text),
    required("kind", Text),
    required("name", Text),
    Column("subject_id", Id),
    required("detail", Text, ""),
    Column("document", JSON(none_as_null=True)),
    Index(None, "kind", "subject_id", "id"),
)

# What connectors share between processes: sealed values, locks and turns.
shared = Table(
    "shared",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text),
    Column("holder", Text),
    Column("until", Double),
)
