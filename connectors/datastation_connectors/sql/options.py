"""What an admin says about a database, a query and a table."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from pydantic import field_validator, model_validator

from datastation.contracts.connector import ConnectionOptions, QueryOptions, StepOptions
from datastation.contracts.errors import Failure
from datastation.contracts.options import REQUIRED, Duration, ZoneName, option
from datastation.contracts.secrets import Secret, conceal
from datastation.contracts.templates import TemplateText
from datastation_connectors.sql import urls

if TYPE_CHECKING:
    from sqlalchemy import URL


class SqlConnection(ConnectionOptions):
    type: Literal["sql"] = "sql"
    url: str | Secret = option(
        REQUIRED,
        "Database URL",
        "Such as postgresql://reader@db.example.org/members or sqlite:///members.db. "
        "A password in it is moved to Password when you save.",
    )
    password: Secret | None = option(None, "Password", "The password of the user that the URL names.")
    timezone: ZoneName | None = option(
        None,
        "Time zone",
        "The zone of dates and times that are stored without one, for changed-since reads. "
        "PostgreSQL also runs queries in it, in place of the server's own zone.",
    )
    connect_timeout: Duration = option(
        timedelta(seconds=15),
        "Time to connect",
        "How long to wait for the database to answer, or for a locked SQLite file.",
        advanced=True,
    )
    secret_settings: dict[str, Secret] = option(
        {},
        "Other secret settings",
        "Settings of the URL that must stay secret, such as sslpassword. They are moved here when you save.",
        advanced=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _move_secrets_out_of_the_url(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("url"), str):
            return given
        url, secrets = urls.take_secrets(urls.parse(given["url"]))
        moved = {**given, "url": urls.show(url)}
        if urls.PASSWORD in secrets:
            moved["password"] = secrets.pop(urls.PASSWORD)
        if secrets and isinstance(others := given.get("secret_settings", {}), dict):
            moved["secret_settings"] = others | secrets
        return moved

    @field_validator("url")
    @classmethod
    def _never_a_stored_secret(cls, url: str | Secret) -> str | Secret:
        if isinstance(url, Secret) and url.env is None:
            raise ValueError('write the URL as text in quotes, or as { env = "NAME" }')
        return url

    def address(self) -> str:
        return self.url if isinstance(self.url, str) else f"the URL in {self.url.env}"

    @property
    def connect_seconds(self) -> int:
        """Drivers take whole seconds, and read 0 as "for ever"."""
        return max(1, round(self.connect_timeout.total_seconds()))

    def full_url(self) -> URL:
        """With every secret in its place."""
        try:
            written = urls.parse(self.url if isinstance(self.url, str) else self.url.reveal())
        except ValueError as error:
            raise Failure(f"In {self.address()}: {error}.") from None
        url, secrets = urls.take_secrets(written)
        secrets = {name: conceal(value) for name, value in secrets.items()}
        secrets |= {name: secret.reveal() for name, secret in self.secret_settings.items()}
        if self.password is not None:
            secrets[urls.PASSWORD] = self.password.reveal()
        return urls.put_secrets(url, secrets)


class SqlQuery(QueryOptions):
    query: str = option(
        REQUIRED, "Query", "One SELECT statement. It only ever reads.", multiline=True, pattern=r"\S"
    )
    parameters: dict[str, TemplateText] = option(
        {},
        "Parameters",
        "Values for the query, which writes each as :name without quotes. "
        "A value may be a template, such as {{ inputs.chapter }}.",
    )

    def label(self) -> str:
        words = " ".join(self.query.split())
        return words if len(words) <= 60 else words[:59] + "…"


class SqlStep(StepOptions):
    table: str = option(
        REQUIRED,
        "Table",
        "An existing table, as name or schema.name. Rows are matched by the step's keys: "
        "those found are updated and the others added. With no keys, every row is added.",
        pattern=r"\S",
    )

    def place(self) -> str:
        return self.table
