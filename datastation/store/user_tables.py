"""The people who sign in to the web app."""

from sqlalchemy import JSON, Boolean, Column, Double, Index, Table, Text

from datastation.store.tables import metadata, numbered, owner, required

users = numbered(
    "users",
    required("name", Text, unique=True),  # in lower case
    required("role", Text),
    Column("apps", JSON(none_as_null=True)),  # the only ones that they reach; none: all
    Column("password_hash", Text),
    # Who they are to the identity provider.
    Column("issuer", Text),
    Column("subject", Text),
    required("by_rule", Boolean, False),  # the config file's rules give their role and apps at each sign-in
    required("created", Double),
    Column("signed_in", Double),
    Index(None, "issuer", "subject", unique=True),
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
