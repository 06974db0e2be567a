"""A server whose identity a person must confirm."""

from datastation.contracts.errors import Failure


class UntrustedPeer(Failure):
    """Nothing was sent, not even the sign-in. To accept, set the connection's `option` to `value`."""

    def __init__(self, message: str, *, option: str, value: str, fingerprint: str, changed: bool) -> None:
        super().__init__(message)
        self.option = option
        self.value = value
        self.fingerprint = fingerprint
        self.changed = changed  # another identity was accepted before
