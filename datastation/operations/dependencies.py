"""The graph of jobs: which needs, follows, runs, waits for or cancels which."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, select

from datastation.contracts.errors import DefinitionError, nearest
from datastation.contracts.validation import Invalid, Place
from datastation.store.tables import jobs

Kind = Literal["needs", "after", "run_job", "wait_job", "cancel_job"]
_LISTS: tuple[Kind, ...] = ("needs", "after")
_VERBS = {
    "needs": "needs",
    "after": "starts after",
    "run_job": "runs",
    "wait_job": "waits for",
    "cancel_job": "cancels",
}


@dataclass(frozen=True)
class Link:
    """`job` names `other` in its definition, at `place`."""

    job: str
    kind: Kind
    other: str
    place: Place
    waits: bool = True

    def __str__(self) -> str:
        return f"'{self.job}' {_VERBS[self.kind]} '{self.other}'"


def links_in(job: str, document: dict[str, Any]) -> Iterator[Link]:
    for kind in _LISTS:
        for other in document.get(kind, ()):
            yield Link(job, kind, other, ("jobs", job, kind))
    for index, step in enumerate(document.get("steps", ())):
        if "job" in (action := step.get("action", {})):
            waits = action["type"] != "cancel_job" and action.get("wait", True)
            place = ("jobs", job, "steps", index, "action", "job")
            yield Link(job, action["type"], action["job"], place, waits)


def all_links(db: Connection) -> list[Link]:
    rows = db.execute(select(jobs.c.name, jobs.c.document).order_by(jobs.c.name))
    return [link for name, document in rows for link in links_in(name, document)]


def links_among(db: Connection, among: ColumnElement[bool]) -> list[Link]:
    """Those from one of these jobs to another."""
    names = set(db.scalars(select(jobs.c.name).where(among)))
    return [link for link in all_links(db) if link.job != link.other and {link.job, link.other} <= names]


def users_of(db: Connection, job: str) -> list[str]:
    """The other jobs that name it."""
    return list(dict.fromkeys(link.job for link in all_links(db) if link.other == job != link.job))


def require_unused(db: Connection, job: str) -> None:
    if users := users_of(db, job):
        raise DefinitionError(f"The job '{job}' is used by {', '.join(users)}. Change those jobs first.")


def with_job_renamed(document: dict[str, Any], name: str, to: str) -> dict[str, Any]:
    lists = {
        kind: [to if other == name else other for other in document[kind]]
        for kind in _LISTS
        if kind in document
    }
    steps = [
        step | {"action": step["action"] | {"job": to}} if step.get("action", {}).get("job") == name else step
        for step in document.get("steps", ())
    ]
    return document | lists | ({"steps": steps} if steps else {})


def require_sound_graph(db: Connection) -> None:
    """Call it once a whole edit is written, as a file may name jobs in any order."""
    links, known = all_links(db), set(db.scalars(select(jobs.c.name)))
    if unknown := [link for link in links if link.other not in known]:
        raise Invalid(
            [
                (link.place, f"there is no job '{link.other}'. {nearest(link.other, known)}")
                for link in unknown
            ]
        )
    # Jobs in a ring would wait for one another, or start one another, for ever.
    _refuse_cycle(((link.job, link.other), link) for link in links if link.waits or link.job == link.other)
    _refuse_cycle(
        ((link.job, link.other) if link.kind == "run_job" else (link.other, link.job), link)
        for link in links
        if link.kind in ("run_job", "after")
    )


def _refuse_cycle(edges: Iterable[tuple[tuple[str, str], Link]]) -> None:
    by_ends = dict(edges)
    sorter = TopologicalSorter[str]()
    for first, second in by_ends:
        sorter.add(second, first)
    try:
        sorter.prepare()
    except CycleError as error:
        ring = [by_ends[ends] for ends in pairwise(error.args[1])]
        text = f"this makes a cycle: {', '.join(map(str, ring))}. Take out one of these."
        raise Invalid([(ring[0].place, text)]) from None
