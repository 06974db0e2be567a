"""A thread that does its duties in turn, and outlives their faults."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from datastation.contracts.errors import DataStationError
from datastation.contracts.secrets import redact

log = logging.getLogger(__name__)

_PAST_THE_BEAT = 0.002  # so that the database's coarser clock has turned too


@dataclass
class Duty:
    """`work` returns True when it has more to do at once."""

    name: str
    work: Callable[[], bool | None]
    every: float
    on_wake: bool = False  # also whenever the loop is woken
    fault: str | None = None
    succeeded: float = field(default_factory=time.monotonic)
    _beat: float | None = None

    def do_if_due(self, woken: bool) -> bool:
        beat = time.time() // self.every
        if beat == self._beat and not (woken and self.on_wake):
            return False
        more = self._attempt()
        self._beat = None if more else beat
        return more

    def _attempt(self) -> bool:
        try:
            more = bool(self.work())
        except BaseException as error:  # a panic in Polars is not an Exception
            expected = isinstance(error, DataStationError)
            fault = redact(str(error) if expected else f"Unexpected fault ({type(error).__name__}: {error}).")
            if fault != self.fault:
                log.error("%s failed, and will be tried again: %s", self.name, fault, exc_info=not expected)
            self.fault = fault
            return False
        if self.fault:
            log.info("%s works again.", self.name)
        self.fault, self.succeeded = None, time.monotonic()
        return more


class Loop:
    """It beats with the wall clock, so that a duty of each second is done as the second begins."""

    def __init__(self, *duties: Duty) -> None:
        self._duties = duties
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._go_round, name=duties[0].name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, wait: float) -> None:
        """Waits up to `wait` seconds for the duty in hand."""
        self._stopping = True
        self.wake()
        self._thread.join(wait)

    def stall(self, patience: float) -> str | None:
        """What is wrong, if a duty has not been done for that many seconds."""
        worst = min(self._duties, key=lambda duty: (duty.fault is None, duty.succeeded))
        silence = time.monotonic() - min(duty.succeeded for duty in self._duties)
        if silence <= patience:
            return None
        return (
            f"The scheduler has been stalled for {silence:.0f} seconds. "
            f"{worst.fault or 'Its database may be locked or out of reach.'}"
        )

    def _go_round(self) -> None:
        period = min(duty.every for duty in self._duties)
        while not self._stopping:
            next_beat = time.monotonic() + period - time.time() % period + _PAST_THE_BEAT
            if woken := self._woken.is_set():
                self._woken.clear()
            more = [duty.do_if_due(woken) for duty in self._duties if not self._stopping]
            if not any(more) and not self._stopping:
                self._woken.wait(next_beat - time.monotonic())
