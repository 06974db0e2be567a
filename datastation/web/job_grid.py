"""The columns of Outbound Data: how each sorts and filters, and how a person has arranged them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, urlencode

from werkzeug.datastructures import MultiDict

from datastation.operations.job_list import STATUSES, ListedJob
from datastation.web.display import local


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    value: Callable[[ListedJob], Any]
    kind: Literal["text", "time", "choice"] = "text"
    choices: tuple[str, ...] = ()
    starts_hidden: bool = False

    @property
    def parameter(self) -> str:
        return f"f_{self.key}"

    def matches(self, job: ListedJob, wanted: str) -> bool:
        value = self.value(job)
        if self.kind == "time":
            return value is not None and local(value).date().isoformat() == wanted
        if self.kind == "choice":
            return bool(value == wanted)
        return wanted.casefold() in str(value).casefold()


COLUMNS = (
    Column("on", "On", lambda job: "on" if job.enabled else "off", "choice", ("on", "off")),
    Column("name", "Job", lambda job: job.name),
    Column("app", "App", lambda job: job.app),
    Column(
        "result",
        "Last result",
        lambda job: job.last_status or "never run",
        "choice",
        (*STATUSES, "never run"),
    ),
    Column("recent", "Recent runs", lambda job: job.last_time, "time"),
    Column("schedule", "Schedule", lambda job: job.schedule),
    Column("next", "Next run", lambda job: job.next_run, "time"),
    Column("creator", "Created by", lambda job: job.created_by, starts_hidden=True),
    Column("created", "Created date", lambda job: job.created, "time", starts_hidden=True),
)


@dataclass(frozen=True)
class Arrangement:
    shown: frozenset[str] = frozenset(column.key for column in COLUMNS if not column.starts_hidden)
    pinned: frozenset[str] = frozenset()
    expanded: bool = False

    @classmethod
    def from_form(cls, form: "MultiDict[str, str]") -> "Arrangement":
        def named(field: str) -> frozenset[str]:
            return frozenset(column.key for column in COLUMNS if column.key in form.getlist(field))

        return cls(named("show") | {"name"}, named("pin"), form.get("view") == "expanded")

    @classmethod
    def from_cookie(cls, text: str | None) -> "Arrangement":
        return cls.from_form(MultiDict(parse_qsl(text))) if text else cls()

    def as_cookie(self) -> str:
        view = "expanded" if self.expanded else "collapsed"
        return urlencode({"show": sorted(self.shown), "pin": sorted(self.pinned), "view": view}, doseq=True)

    @property
    def columns(self) -> list[Column]:
        """Those that are shown, the pinned ones first."""
        shown = [column for column in COLUMNS if column.key in self.shown]
        return sorted(shown, key=lambda column: column.key not in self.pinned)


def filters_in(args: Mapping[str, str], columns: list[Column]) -> dict[Column, str]:
    """A hidden column filters nothing, as nobody could see why jobs are missing."""
    return {column: wanted for column in columns if (wanted := args.get(column.parameter, "").strip())}


def in_order(jobs: list[ListedJob], sort: str) -> list[ListedJob]:
    """`sort` is a column's key, after a minus for descending. Jobs without a value come last either way."""
    by_name = sorted(jobs, key=lambda job: job.name.casefold())
    column = next((column for column in COLUMNS if column.key == sort.removeprefix("-")), None)
    if column is None:
        return by_name
    valued = [(column.value(job), job) for job in by_name]
    known = [(value.casefold() if column.kind == "text" else value, job) for value, job in valued if value]
    known.sort(key=lambda pair: pair[0], reverse=sort.startswith("-"))
    return [job for _, job in known] + [job for value, job in valued if not value]
