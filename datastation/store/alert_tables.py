"""What alerts remember from run to run, and the messages that wait to go."""

from sqlalchemy import JSON, Boolean, Column, Double, Index, Integer, Table, Text

from datastation.store.tables import Id, metadata, numbered, owner, required

alert_states = Table(
    "alert_states",
    metadata,
    owner("job_id", "jobs"),
    required("troubles", JSON, {}),  # since its last success, by step and cause
    required("reported", JSON, []),  # digests of the rejected rows that people were told of
    Column("waiting_since", Double),  # for a success; none where the job cannot be overdue
    Column("overdue_at", Double, index=True),
    required("overdue_told", Boolean, False),
    Index(None, "job_id", unique=True),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    owner("connection_id", "connections"),
    required("paused_until", Double, 0, index=True),
    required("cleared", Double, 0),  # a run that started before this says nothing of today's credentials
    # From a pause until a run has signed in, runs go one at a time: this one, for so long.
    required("on_trial", Boolean, False),
    Column("trial_run", Id),
    required("trial_until", Double, 0),
    Index(None, "connection_id", unique=True),
)

alert_outbox = numbered(
    "alert_outbox",
    owner("job_id", "jobs"),
    Column("run_id", Id),  # whose log tells how it went; an alert may outlive its run
    required("channel", Text),
    required("recipients", JSON, []),
    required("content", JSON),
    required("created", Double),
    required("due", Double, index=True),
    Column("taken_by", Text),  # the process that is sending it
    required("taken_until", Double, 0),
    required("tries", Integer, 0),
    Column("error", Text),
    Index(None, "job_id"),
)
