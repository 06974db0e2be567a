"""What `after` and `watch` remember. None of it goes when the history is pruned."""

from sqlalchemy import BigInteger, Column, Double, Index, Table, Text

from datastation.store.tables import Id, metadata, owner, required

# Successes that a job with `after` has not yet answered with a run.
successes = Table(
    "successes",
    metadata,
    owner("job_id", "jobs"),
    owner("other_id", "jobs"),
    required("ended", Double),
    Index(None, "job_id", "other_id", unique=True),
)

TAKEN = "taken"  # its run is under way, or has failed
DELIVERED = "delivered"  # and still to be renamed, moved or deleted
LEFT = "left"
GONE = "gone"  # remembered a while, as a listing from before may still show it
RENAMED = "renamed"  # the new name of a file that was put away

dropped_files = Table(
    "dropped_files",
    metadata,
    owner("job_id", "jobs"),
    required("path", Text),
    Column("size", BigInteger),
    Column("modified", Double),
    required("state", Text),
    required("run_id", Id),  # the last that took it; a file may outlive its run
    required("taken", Double),
    required("noted", Double),  # when its state changed, or it was last known to be there
    Index(None, "job_id", "path", unique=True),
)
