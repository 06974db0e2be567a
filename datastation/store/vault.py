"""Encrypts secrets with the installation's key, which is kept apart from the database."""

import hashlib
import hmac
import os
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from datastation.contracts.errors import DataStationError

_CURE = "Put back the secret.key that belongs to this database, or set DATASTATION_SECRET_KEY to it."


class KeyTrouble(DataStationError):
    """The secret key is missing, or is not the one that the database was written with."""


class Vault:
    MARK = "key"  # the installation's value that tells which key sealed its secrets

    def __init__(self, home: Path, expected_mark: str | None) -> None:
        self._path = home / "secret.key"
        self._expected_mark = expected_mark

    @cached_property
    def _key(self) -> bytes:
        key = (os.environ.get("DATASTATION_SECRET_KEY", "").encode() or self._key_file()).strip()
        if self._expected_mark not in (None, _digest(key, "mark")):
            raise KeyTrouble(f"The secret key is not the one that the secrets were saved with. {_CURE}")
        return key

    def _key_file(self) -> bytes:
        if not self._path.exists():
            if self._expected_mark:
                raise KeyTrouble(f"The secret key {self._path} is missing. {_CURE}")
            self._make_key_file()
        return self._path.read_bytes()

    def _make_key_file(self) -> None:
        from cryptography.fernet import Fernet

        with tempfile.NamedTemporaryFile(dir=self._path.parent) as draft:
            draft.write(Fernet.generate_key())
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):  # another process was first
                os.link(draft.name, self._path)

    @cached_property
    def _fernet(self) -> Any:
        from cryptography.fernet import Fernet

        try:
            return Fernet(self._key)
        except ValueError:
            raise KeyTrouble("The secret key is not a Fernet key: 32 bytes in URL-safe base64.") from None

    def digest(self, text: str) -> str:
        """A keyed digest: it names a secret without giving it away."""
        return _digest(self._key, text)

    def seal(self, text: str) -> str:
        return str(self._fernet.encrypt(text.encode()).decode())

    def unseal(self, token: str) -> str:
        from cryptography.fernet import InvalidToken

        try:
            return str(self._fernet.decrypt(token).decode())
        except InvalidToken:
            raise KeyTrouble(f"A saved secret cannot be decrypted. {_CURE}") from None


def _digest(key: bytes, text: str) -> str:
    return hmac.new(key, text.encode(), hashlib.sha256).hexdigest()
