"""What a model says of one option, and what a page adds to that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from datastation.contracts.options import ZoneName

Choices = Sequence[tuple[Any, str]]  # each value with its label
# Attributes of `Declared` to replace, by the option's dotted name without row numbers.
Hints = Mapping[str, Mapping[str, Any]]


class Member(NamedTuple):
    """One of the models that a picker chooses from."""

    label: str
    model: type[BaseModel]


@dataclass(frozen=True)
class Declared:
    key: str
    title: str
    types: tuple[Any, ...]  # the members of its union, without None
    help: str = ""
    default: Any = None
    required: bool = False
    optional: bool = False  # it may be None
    advanced: bool = False
    multiline: bool = False
    zone: bool = False
    # The rest come only from hints.
    choices: Choices | None = None  # makes it a picker
    suggestions: str | None = None  # the id of a datalist on the page
    blank: str | None = None  # what leaving it empty means
    noun: str = "row"  # of a list's items, for its buttons
    needless: bool = False  # left out unless it is set
    omitted: bool = False  # left out, and kept as it is
    unfolded: bool = False  # an optional group without its switch, or a list that starts with a row
    members: Mapping[str, Member] | None = None
    tag: str = "type"  # the key that tells the members apart

    def item(self, annotation: Any, title: str) -> "Declared":
        """One cell of this list or table."""
        types = tuple(_members(annotation))
        return Declared(
            "",
            title,
            types,
            required=True,
            choices=self.choices,
            suggestions=self.suggestions,
            blank=self.blank,
        )

    def as_override(self) -> "Declared":
        """Left empty, it is inherited."""
        return replace(self, default=None, required=False, optional=True, blank="As in the step")


def _parts(annotation: Any) -> Iterator[Any]:
    """The annotation, and all that its unions and `Annotated` wrap."""
    yield annotation
    if get_origin(annotation) is Annotated:
        yield from _parts(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _parts(member)


def _members(annotation: Any) -> Iterator[Any]:
    wrappers = (Annotated, Union, UnionType)
    return (part for part in _parts(annotation) if get_origin(part) not in wrappers and part is not NoneType)


def _declared(key: str, info: FieldInfo) -> Declared:
    marks = info.json_schema_extra if isinstance(info.json_schema_extra, dict) else {}
    parts = list(_parts(info.annotation))
    metadata = [*info.metadata, *(each for part in parts for each in getattr(part, "__metadata__", ()))]
    return Declared(
        key,
        info.title or key.replace("_", " ").capitalize(),
        tuple(_members(info.annotation)),
        help=info.description or "",
        default=None if info.is_required() else info.get_default(call_default_factory=True),
        required=info.is_required(),
        optional=NoneType in parts,
        advanced=bool(marks.get("advanced")),
        multiline=bool(marks.get("multiline")),
        zone=get_args(ZoneName)[-1] in metadata,
    )


@lru_cache(maxsize=512)
def options_of(model: type[BaseModel]) -> Mapping[str, Declared]:
    keyed = {info.alias or name: info for name, info in model.model_fields.items()}
    return {key: _declared(key, info) for key, info in keyed.items()}
