"""When each job is next due."""

from sqlalchemy import JSON, Column, Double, ForeignKey, Table, Text

from datastation.store.tables import Id, metadata, required

timetable = Table(
    "timetable",
    metadata,
    Column("job_id", Id, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    # What the row was worked out from: the job's `updated`, its timing, and the installation's zone.
    required("seen", Double),
    required("timing", JSON),
    required("zone", Text),
    required("settled", Double),  # no time up to here fires any more, whatever the clock does
    Column("due", Double, index=True),
    Column("held_since", Double, index=True),  # the first time that a refused sign-in kept it from running
)
