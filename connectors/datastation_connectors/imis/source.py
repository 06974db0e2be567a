"""The connector itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from datastation.contracts.connector import Reading, ReadRequest, Source
from datastation.contracts.context import Context
from datastation.contracts.errors import Failure
from datastation.contracts.templates import render
from datastation.rows.columns import Column, Kind
from datastation_connectors.imis.options import ImisConnection, ImisQuery
from datastation_connectors.imis.session import Session

if TYPE_CHECKING:
    from datastation_connectors.imis.queries import QueryRunner
    from datastation_connectors.imis.reading import Result


class Imis(Source[ImisConnection, ImisQuery]):
    title = "iMIS"
    connection_options = ImisConnection
    query_options = ImisQuery
    least_interval = timedelta(hours=1)

    def __init__(self, connection: ImisConnection, context: Context) -> None:
        super().__init__(connection, context)
        self._session = Session(connection, context)

    def test(self) -> str:
        with self._session.turn():
            self._session.sign_in()
        return f"Signed in to {self.connection.address()} as {self.connection.username}."

    @contextmanager
    def read(self, query: ImisQuery, request: ReadRequest) -> Iterator[Reading]:
        from datastation_connectors.imis.queries import QueryRunner
        from datastation_connectors.imis.reading import read_result

        answers = self._answers(query, request)
        with ExitStack() as cleanup:
            with self._session.turn():
                runner = QueryRunner(self._session, self.context, query.query, answers)
                result = cleanup.enter_context(read_result(runner, self.context, request.limit))
            known = self._columns(runner, result)
            columns = known or (runner.definition.columns if runner.definition else [])
            batches = result.batches(columns)
            yield Reading(columns, batches, result.total, result.doubt, result.moved, guessed=not known)

    def close(self) -> None:
        self._session.close()

    def _answers(self, query: ImisQuery, request: ReadRequest) -> dict[str, str | None]:
        """The request's answer to a prompt wins over the job's."""
        added = {label: self._answer(value) for label, value in request.parameters.items()}
        replaced = {label.casefold() for label in added}
        own = {label: text for label, text in query.parameters.items() if label.casefold() not in replaced}
        return {label: render(text, request.scope) for label, text in own.items()} | added

    def _answer(self, value: object) -> str | None:
        if isinstance(value, datetime):
            return self._site_time(value).isoformat(timespec="seconds")
        return None if value is None else str(value)

    def _site_time(self, moment: datetime) -> datetime:
        if moment.tzinfo is None:
            return moment
        if self.connection.timezone is None:
            raise Failure(
                f"iMIS's dates have no time zone, so reading only what changed needs the site's: "
                f"set timezone on connection '{self.context.name}'."
            )
        local = moment.astimezone(ZoneInfo(self.connection.timezone))
        # Just before clocks go back, later edits get earlier times: start where the repeated hour does.
        repeated = (local.utcoffset() or timedelta()) - (local.replace(fold=1).utcoffset() or timedelta())
        return local.replace(tzinfo=None) - repeated

    def _columns(self, runner: QueryRunner, result: Result) -> list[Column]:
        """A result without rows names no columns, so they come from the definition or an earlier read."""
        definition = runner.definition
        columns = result.columns(definition)
        if definition and definition.has_aliases:
            return columns or definition.columns
        key = self._session.key("columns", runner.path.lower())
        if columns:
            self.context.remember(key, [[column.name, column.kind.value] for column in columns])
            return columns
        return [Column(name, Kind(kind)) for name, kind in self.context.recall(key) or ()]
