"""The people who sign in to the web app."""

from sqlalchemy import Column, Double, Index, Table, Text

from datastation.store.tables import metadata, numbered, owner, required

users = numbered(
    "users",
    required("name", Text, unique=True),  # in lower case
    required("role", Text),
    required("password_hash", Text),
    required("created", Double),
    Column("signed_in", Double),
)

sessions = Table(
    "sessions",
    metadata,
    Column("token_hash", Text, primary_key=True),
    owner("user_id", "users"),
    required("until", Double),
)

# Recent tries that have not succeeded.
sign_in_tries = numbered(
    "sign_in_tries",
    required("time", Double),
    required("name", Text),
    required("address", Text),
    Index(None, "time"),
)
