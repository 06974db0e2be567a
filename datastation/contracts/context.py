"""What DataStation gives a connector to work with."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol


class Log(Protocol):
    """Secrets are taken out of every line."""

    def debug(self, message: str, /) -> None: ...
    def info(self, message: str, /) -> None: ...
    def warning(self, message: str, /) -> None: ...
    def error(self, message: str, /) -> None: ...


class Context(Protocol):
    """Safe to use from several threads."""

    @property
    def name(self) -> str:
        """The connection's name, for messages."""

    @property
    def log(self) -> Log: ...

    @property
    def scratch(self) -> Path:
        """A private folder that is removed when the work ends."""

    def check(self) -> None:
        """Raises `Stopped` once the run has been cancelled or timed out. Cheap: call it in loops."""

    def sleep(self, seconds: float) -> None:
        """Waits, but raises `Stopped` as soon as `check` would."""

    def local_path(self, path: str) -> Path:
        """Resolves a folder or file on this machine; `Failure` unless it lies under a file root."""

    def recall(self, key: str) -> Any:
        """What any process last remembered under this key, or None."""

    def remember(self, key: str, value: Any) -> None:
        """Stores a JSON value, encrypted, before it returns.

        Build the key from all that the value depends on (address, user, password), so that
        an edit starts afresh. Only its keyed digest is stored.
        """

    def lock(self, key: str) -> AbstractContextManager[None]:
        """Held by one thread of one process at a time; freed if that process dies. Not re-entrant."""

    def throttle(self, per_second: float) -> None:
        """Waits for this connection's next turn, counted over all jobs and processes."""
