"""A short-lived token that all of a connection's threads and processes share."""

import time
from collections.abc import Callable

from datastation.contracts.context import Context
from datastation.contracts.errors import SignInRefused
from datastation.contracts.secrets import conceal

_EARLY = 60.0


class SharedToken:
    """`sign_in` returns a token and the seconds that it lasts, and is called under the connection's lock.

    `key` is built from all that the token depends on.
    """

    def __init__(self, context: Context, key: str, sign_in: Callable[[], tuple[str, float]]) -> None:
        self._context = context
        self._key = key
        self._sign_in = sign_in
        self._held = ("", 0.0)  # the token, and when to renew it
        self._refusal: str | None = None

    def get(self, refused: str | None = None) -> str:
        """A token with time left, other than the one that the server has just `refused`."""
        if not self._usable(refused):
            with self._context.lock("token"):
                token, renew_at = self._context.recall(self._key) or self._held
                self._held = (conceal(token), renew_at)
                if not self._usable(refused):
                    self._renew()
        return self._held[0]

    def _usable(self, refused: str | None) -> bool:
        token, renew_at = self._held
        return token != refused and time.time() < renew_at

    def _renew(self) -> None:
        if self._refusal:  # each waiting thread would try the wrong password again
            raise SignInRefused(self._refusal)
        asked = time.time()
        try:
            token, seconds = self._sign_in()
        except SignInRefused as refusal:
            self._refusal = str(refusal)
            raise
        held = (conceal(token), asked + seconds - min(_EARLY, seconds / 4))
        self._context.remember(self._key, list(held))
        self._held = held
