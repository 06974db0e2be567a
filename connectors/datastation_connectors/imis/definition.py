"""What iMIS says of a query: its columns and its prompts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct, field

from datastation.contracts.connector import require_distinct
from datastation.contracts.errors import Failure
from datastation.rows.columns import Column, Kind

T = TypeVar("T")

_KINDS = {
    "Boolean": Kind.BOOLEAN,
    "Byte[]": Kind.BYTES,
    "DateTime": Kind.DATETIME,
    "Decimal": Kind.DECIMAL,
    "Guid": Kind.UUID,
    **dict.fromkeys(("Double", "Single"), Kind.FLOAT),
    **dict.fromkeys(("Byte", "SByte", "Int16", "Int32", "Int64"), Kind.INTEGER),
}

_EARLIEST = "1753-01-01T00:00:00"  # that SQL Server can hold


class Collection(Struct, Generic[T], gc=False):
    """How iMIS writes every list."""

    values: list[T] = field(name="$values")


class _Property(Struct, rename="pascal"):
    name: str = ""
    alias: str | None = None
    property_name: str | None = None
    caption: str | None = None
    data_type_name: str | None = None


class _Filter(Struct, rename="pascal"):
    prompt: str | None = None  # a fixed filter has none
    is_required: bool | None = None
    values: Collection[Any] | None = None  # its default answer


class _Reply(Struct, rename="pascal"):
    """iMIS 2017 answers with the definition itself; EMS puts it under Result."""

    result: "_Reply | None" = None
    properties: Collection[_Property] | None = None
    parameters: Collection[_Filter] | None = None


@dataclass(frozen=True)
class Prompt:
    label: str
    required: bool  # False also where iMIS does not say


@dataclass(frozen=True)
class Definition:
    columns: list[Column]
    has_aliases: bool  # iMIS 2017 does not tell the names that the rows will have
    prompts: list[Prompt]

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        """The declared kind of those columns of a result that can be matched with the definition."""
        if self.has_aliases:
            return {column.name: column.kind for column in self.columns}
        if len(names) != len(self.columns):
            return {}
        return {name: column.kind for name, column in zip(names, self.columns, strict=True)}

    def answers(self, path: str, given: Mapping[str, str | None]) -> list[tuple[str, str]]:
        """Each prompt in order with its answer, blank where there is none. None asks for all dates."""
        labels = {_plain(prompt.label): prompt.label for prompt in self.prompts}
        for label in given:
            if _plain(label) not in labels:
                known = f"Its prompts are: {', '.join(labels.values())}." if labels else "It has none."
                raise Failure(
                    f"The query {path} has no prompt '{label}': correct the label in the job, "
                    f"or add the prompt on the query's Filters tab in iMIS. {known}"
                )
        answers = {_plain(label): answer for label, answer in given.items()}
        for prompt in self.prompts:
            if prompt.required and answers.get(_plain(prompt.label), "") is None:
                answers[_plain(prompt.label)] = _EARLIEST
            if prompt.required and not answers.get(_plain(prompt.label)):
                raise Failure(
                    f"The query {path} has a required prompt '{prompt.label}': answer it in the job's "
                    "parameters, or make it optional on the query's Filters tab in iMIS."
                )
        return [(prompt.label, answers.get(_plain(prompt.label)) or "") for prompt in self.prompts]


def _plain(label: str) -> str:
    return label.strip().casefold()


def require_usable_aliases(names: Sequence[str]) -> None:
    if any(name.casefold() == "item" for name in names):
        raise Failure(
            "The query has a column named 'Item', which iMIS's REST API reserves: "
            "give it another alias on the query's Display tab in iMIS."
        )
    require_distinct(names)


def read_definition(body: bytes) -> Definition | None:
    """None if there is no query at that path."""
    reply = msgspec.json.decode(body, type=_Reply | None)
    found = reply and (reply.result or reply)
    if found is None or found.properties is None:
        return None
    properties = found.properties.values
    has_aliases = reply is not found
    names = [entry.alias or entry.property_name or _short_caption(entry) for entry in properties]
    if has_aliases:
        require_usable_aliases(names)
    elif len(set(names)) < len(names):
        names = [entry.name for entry in properties]
    kinds = [_KINDS.get(entry.data_type_name or "", Kind.TEXT) for entry in properties]
    prompts = [
        Prompt(entry.prompt, bool(entry.is_required) and not (entry.values and any(entry.values.values)))
        for entry in (found.parameters.values if found.parameters else ())
        if entry.prompt
    ]
    return Definition(list(map(Column, names, kinds)), has_aliases, prompts)


def _short_caption(entry: _Property) -> str:
    """A caption such as Contact.FullName starts with the name of its source."""
    return (entry.caption or entry.name).rpartition(".")[2]


def definition_request(path: str) -> dict[str, Any]:
    collection = "System.Collections.ObjectModel.Collection`1[[System.{}, mscorlib]], mscorlib"
    return {
        "$type": "Asi.Soa.Core.DataContracts.GenericExecuteRequest, Asi.Contracts",
        "OperationName": "FindByPath",
        "EntityTypeName": "QueryDefinition",
        "Parameters": {
            "$type": collection.format("Object"),
            "$values": [{"$type": "System.String", "$value": path}],
        },
        "ParameterTypeName": {"$type": collection.format("String"), "$values": ["System.String"]},
        "UseJson": False,
    }
