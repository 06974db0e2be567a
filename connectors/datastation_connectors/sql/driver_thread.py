"""A thread for a driver's slow calls: while a driver waits, its thread sees neither Ctrl-C nor a cancel."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Self, TypeVar

from datastation.contracts.context import Context

T = TypeVar("T")

_POLL_SECONDS = 0.2


class DriverThread:
    """Leaving it interrupts the call under way, and waits until the driver has let go."""

    def __init__(self, context: Context, interrupt: Callable[[], object]) -> None:
        self._context = context
        self._interrupt = interrupt
        self._thread = ThreadPoolExecutor(1, "sql")
        self._latest: Future[Any] | None = None

    def start(self, call: Callable[..., T], *args: object) -> Future[T]:
        self._latest = self._thread.submit(call, *args)
        return self._latest

    def result(self, started: Future[T]) -> T:
        self._context.check()
        while wait([started], _POLL_SECONDS).not_done:
            self._context.check()
        return started.result()

    def call(self, call: Callable[..., T], *args: object) -> T:
        return self.result(self.start(call, *args))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._latest and not self._latest.done():
            with suppress(Exception):  # the call may have ended just now
                self._interrupt()
            wait([self._latest], _POLL_SECONDS)
        self._thread.shutdown()
