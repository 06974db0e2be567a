"""The workers that are at work, and what holds back the runs of an app."""

from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, Table, Text

from datastation.store.tables import Id, metadata, required

workers = Table(
    "workers",
    metadata,
    Column("process", Text, primary_key=True),
    required("host", Text),
    required("queues", JSON),
    required("concurrency", Integer),
    required("runs", JSON),  # the ids of those that it is carrying out
    required("stopping", Boolean),
    required("started", Double),
    required("seen", Double),
)

# Only an app that has been paused or limited has a row.
apps = Table(
    "apps",
    metadata,
    Column("name", Text, primary_key=True),
    required("paused", Boolean, False),
    required("resumed", Double, 0),
    Column("runs_at_once", Integer),
)

# A run counts against its app's limit from here on, though its process has yet to claim it.
app_places = Table(
    "app_places",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    required("until", Double),
)
