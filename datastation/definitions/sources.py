"""A job's source: the keys that every source has, joined with those of its connector."""

from datetime import timedelta
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, ValidationInfo

from datastation.contracts.connector import Connector, FileStore, QueryOptions, Source
from datastation.contracts.options import REQUIRED, Duration, Options, option
from datastation.definitions.connections import connector_named_in, joined


class Since(Options):
    column: str = option(REQUIRED, "Date column", "The column that tells when a row last changed.")
    parameter: str = option(
        REQUIRED, "Parameter", "The prompt or SQL parameter that takes the earliest date to read."
    )
    look_back: Duration = option(
        timedelta(hours=2),
        "Look back",
        "Read this much further back, for late commits and clock changes. Hashes drop the repeats.",
        advanced=True,
    )
    full_every: Duration = option(
        timedelta(days=7),
        "Full read every",
        "How often to read everything, which finds removals and rows whose date was not updated.",
        advanced=True,
    )


class JobSource(QueryOptions):
    connection: str = option(REQUIRED, "Connection", "Where the rows come from.")
    since: Since | None = option(None, "Changed since", "Read only the rows that changed since the last run.")


@cache
def source_model(connector: type[Connector[Any]]) -> type[JobSource]:
    if issubclass(connector, Source):
        return joined(JobSource, connector.query_options)
    if issubclass(connector, FileStore):
        from datastation.formats.reading import FileQuery

        return joined(JobSource, FileQuery)
    raise ValueError(f"a connection of the type {connector.title} cannot be a source")


def _source(given: Any, info: ValidationInfo) -> JobSource:
    connector = connector_named_in(given, info)
    source = source_model(connector).model_validate(given)
    if source.since and not issubclass(connector, Source):
        raise ValueError("a file is always read whole; take out `since`")
    return source


AnySource = Annotated[SerializeAsAny[JobSource], BeforeValidator(_source)]
