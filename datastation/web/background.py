"""Slow reads that a page starts and then polls, so that no request waits for them."""

import copy
import secrets
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from datastation.contracts.errors import DefinitionError
from datastation.engine.journal import Listener, Progress
from datastation.engine.results import Fault

T = TypeVar("T")
_MOST_AT_ONCE = 2
_KEPT_SECONDS = 15 * 60


@dataclass
class Errand(Generic[T]):
    subject: Hashable
    token: str = field(default_factory=secrets.token_urlsafe)
    progress: Progress | None = None
    result: T | None = None
    error: str | None = None
    ended: float | None = None

    def carry_out(self, work: Callable[[Listener], T]) -> None:
        try:
            self.result = work(Listener(on_progress=lambda progress: setattr(self, "progress", progress)))
        except BaseException as error:  # a panic in Polars is not an Exception
            self.error = Fault.of(error).message
        self.ended = time.time()


class Errands(Generic[T]):
    """They live in this process's memory alone, as their results hold members' data."""

    def __init__(self) -> None:
        self._errands: dict[str, Errand[T]] = {}
        self._lock = threading.Lock()

    def start(self, subject: Hashable, work: Callable[[Listener], T]) -> Errand[T]:
        """One that is under way on the same subject is joined."""
        with self._lock:
            self._forget_old()
            busy = {errand.subject: errand for errand in self._errands.values() if errand.ended is None}
            if subject in busy:
                return busy[subject]
            if len(busy) >= _MOST_AT_ONCE:
                raise DefinitionError("Other comparisons are still reading their sources. Try again shortly.")
            errand = Errand[T](subject)
            self._errands[errand.token] = errand
        threading.Thread(target=errand.carry_out, args=(work,), daemon=True).start()
        return errand

    def get(self, token: str, subject: Hashable) -> Errand[T] | None:
        """As it stands at this moment, so that a page never sees it ended but without its result."""
        with self._lock:
            self._forget_old()
            errand = self._errands.get(token)
        return copy.copy(errand) if errand and errand.subject == subject else None

    def _forget_old(self) -> None:
        now = time.time()
        self._errands = {
            token: each for token, each in self._errands.items() if now - (each.ended or now) < _KEPT_SECONDS
        }
