"""The tokens by which other systems use the REST API."""

from sqlalchemy import JSON, Column, Double, Text

from datastation.store.tables import numbered, required

tokens = numbered(
    "tokens",
    required("name", Text, unique=True),
    required("role", Text),
    Column("apps", JSON(none_as_null=True)),  # the only ones that it reaches; none: all
    required("token_hash", Text, unique=True),
    required("created", Double),
    required("created_by", Text),
    Column("used", Double),
)
