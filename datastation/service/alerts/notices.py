"""What an alert says, whichever way it travels."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row

from datastation.store.expiry import without_quotes

_MOST_NAMED = 50
_COUNTS = ("sent", "unchanged", "removed", "rejected", "held")


@dataclass
class Notice:
    """Only `details` may hold members' data."""

    subject: str
    tone: str  # good, warning, bad or neutral
    link: str
    link_text: str
    cause: str = ""
    notes: list[str] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)
    lists: list[tuple[str, list[str]]] = field(default_factory=list)  # each under its heading
    details: list[tuple[str, list[str]]] = field(default_factory=list)
    attaches: bool = False  # its mail takes the files that the job's alerts ask for


def first_of(lines: list[str]) -> list[str]:
    left = len(lines) - _MOST_NAMED
    return lines if left <= 0 else [*lines[:_MOST_NAMED], f"and {left:,} more"]


def cause_of(run: Row[Any]) -> str:
    """The run's error, without what it quotes of the rows."""
    error: str = run.error or ""
    return without_quotes(error) if run.facts.get("step") else error


def step_line(step: dict[str, Any]) -> str:
    counts = [f"{step[name]:,} {name}" for name in _COUNTS if step.get(name)]
    return f"{step['name']}: {', '.join([step['status'], *counts])}"
