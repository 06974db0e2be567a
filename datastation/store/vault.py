"""Encrypts secrets with the installation's key, which is kept apart from the database."""

import base64
import hashlib
import hmac
import os
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from datastation.contracts.errors import DataStationError

KEY_FILE = "secret.key"
KEY_VARIABLE = "DATASTATION_SECRET_KEY"
_CURE = f"Put back the {KEY_FILE} that belongs to this database, or set {KEY_VARIABLE} to it."


class KeyTrouble(DataStationError):
    """The secret key is missing, or is not the one that the database was written with."""


def new_key() -> bytes:
    return base64.urlsafe_b64encode(os.urandom(32))


class Cipher:
    def __init__(self, key: bytes) -> None:
        from cryptography.fernet import Fernet

        try:
            self._fernet = Fernet(key)
        except ValueError:
            raise KeyTrouble(
                "The secret key is not a Fernet key: 32 bytes in URL-safe base64. `datastation key new` prints one."
            ) from None

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def unseal(self, token: str) -> str:
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet.decrypt(token).decode()
        except InvalidToken:
            raise KeyTrouble(f"A saved secret cannot be decrypted. {_CURE}") from None


class Vault:
    """`mark` is the key of the digests, sealed. It outlasts a rotation, and so does what they name.

    `proof` is anything that the right key has sealed. Without one, any key will do, and a missing one is made.
    """

    MARK = "key"  # its name among the installation's values

    def __init__(self, home: Path, mark: str | None, proof: str | None) -> None:
        self._path = home / KEY_FILE
        self.mark, self.proof = mark, proof

    @cached_property
    def key(self) -> bytes:
        """A rotation that was cut short leaves two in the file."""
        for key in (os.environ.get(KEY_VARIABLE, "").encode() or self._key_file()).split() or [b""]:
            if self.proof is None:
                return key
            with suppress(KeyTrouble):
                Cipher(key).unseal(self.proof)
                return key
        raise KeyTrouble(f"The secret key is not the one that the secrets were saved with. {_CURE}")

    def _key_file(self) -> bytes:
        try:
            if not self._path.exists():
                if self.proof:
                    raise KeyTrouble(f"The secret key {self._path} is missing. {_CURE}")
                self._make_key_file()
            return self._path.read_bytes()
        except OSError as error:
            raise KeyTrouble(
                f"The secret key {self._path} cannot be used: {error.strerror}. Give this account the right to it."
            ) from error

    def _make_key_file(self) -> None:
        with tempfile.NamedTemporaryFile(dir=self._path.parent) as draft:
            draft.write(new_key())
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):  # another process was first
                os.link(draft.name, self._path)

    @cached_property
    def _cipher(self) -> Cipher:
        return Cipher(self.key)

    @cached_property
    def digest_key(self) -> str:
        return self.unseal(self.mark) if self.mark else _digest(self.key, "digests")

    def digest(self, text: str) -> str:
        """A keyed digest: it names a secret without giving it away."""
        return _digest(self.digest_key.encode(), text)

    def seal(self, text: str) -> str:
        return self._cipher.seal(text)

    def unseal(self, token: str) -> str:
        return self._cipher.unseal(token)


def _digest(key: bytes, text: str) -> str:
    return hmac.new(key, text.encode(), hashlib.sha256).hexdigest()
