"""The signal that tells every thread of a run to stop."""

import threading

from datastation.contracts.errors import Stopped


class Cancelled(Stopped):
    def __init__(self) -> None:
        super().__init__("The run was cancelled.")


class TimedOut(Stopped):
    def __init__(self, limit: str) -> None:
        super().__init__(
            f"The run took longer than its time-out of {limit}. Raise `timeout` if it needs more."
        )


class StopSignal:
    def __init__(self) -> None:
        self._given = threading.Event()
        self.reason: Stopped | None = None

    def give(self, reason: Stopped) -> None:
        self.reason = self.reason or reason
        self._given.set()

    def check(self) -> None:
        if self.reason:
            raise self.reason

    def sleep(self, seconds: float) -> None:
        self._given.wait(seconds)
        self.check()
