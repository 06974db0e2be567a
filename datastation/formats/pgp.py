"""PGP encryption and signing of a finished file."""

from __future__ import annotations

import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import field_validator, model_validator

from datastation.contracts.errors import Failure
from datastation.contracts.options import Options, option
from datastation.contracts.secrets import Secret, redact

if TYPE_CHECKING:
    from pysequoia import Cert, Policy, PySigner

_PUBLIC_KEY = re.compile(r"-----BEGIN PGP PUBLIC KEY BLOCK-----.+?-----END PGP PUBLIC KEY BLOCK-----", re.S)
_OLD_KEYS_POLICY = """
[hash_algorithms]
sha1 = "always"
[asymmetric_algorithms]
rsa1024 = "always"
dsa1024 = "always"
dsa2048 = "always"
dsa3072 = "always"
elgamal1024 = "always"
elgamal2048 = "always"
elgamal3072 = "always"
elgamal4096 = "always"
"""


class Pgp(Options):
    public_key: str | None = option(
        None,
        "Partner's public key",
        "The text that starts -----BEGIN PGP PUBLIC KEY BLOCK-----. Paste several for several readers. "
        "Leave empty to sign only.",
        multiline=True,
    )
    signing_key: Secret | None = option(
        None, "Our signing key", "The text of your private key. Leave empty to encrypt only.", multiline=True
    )
    passphrase: Secret | None = option(None, "Passphrase", "Of the signing key, if it has one.")
    armor: bool = option(
        False, "ASCII armor", "Writes text in place of binary: slower, and a third larger.", advanced=True
    )
    old_keys: bool = option(
        False,
        "Allow old keys",
        "For a key that is refused because it uses SHA-1, DSA, ElGamal or only 1024 bits.",
        advanced=True,
    )

    @field_validator("public_key")
    @classmethod
    def _only_public(cls, text: str | None) -> str | None:
        if text and "PRIVATE KEY" in text:
            raise ValueError("this is a private key. Enter the partner's public key here")
        if text and not _PUBLIC_KEY.search(text):
            raise ValueError(
                "enter the key's whole text, from -----BEGIN PGP PUBLIC KEY BLOCK----- to its END"
            )
        return text

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not self.public_key and not self.signing_key:
            raise ValueError("give public_key to encrypt, signing_key to sign, or both")
        return self

    def protect(self, plain: Path, protected: Path) -> None:
        import pysequoia

        policy = self._policy()
        signer = self._signer(policy)
        try:
            if self.public_key:
                pysequoia.encrypt_file(plain, protected, self._readers(policy), signer, armor=self.armor)
            else:
                assert signer is not None
                pysequoia.sign_file(signer, plain, protected, armor=self.armor)
        except RuntimeError as error:
            raise Failure(
                f"PGP could not protect the file: {_cause(error)}. If the partner's key is damaged, "
                "ask for it again. For a key made by an old program, turn on old_keys."
            ) from error

    def _readers(self, policy: Policy | None) -> list[Cert]:
        from pysequoia import Cert

        blocks = _PUBLIC_KEY.findall(self.public_key or "")
        readers = [cert for block in blocks for cert in Cert.split_bytes(block.encode(), policy)]
        for cert in readers:  # the library would encrypt to these without a word
            if cert.is_revoked or (cert.expiration and cert.expiration < datetime.now(UTC)):
                state = "been revoked" if cert.is_revoked else "expired"
                raise Failure(
                    f"The PGP key {cert.fingerprint.upper()} has {state}. Ask the partner for a new one."
                )
        return readers

    def _signer(self, policy: Policy | None) -> PySigner | None:
        from pysequoia import Tsk

        if self.signing_key is None:
            return None
        passphrase = self.passphrase.reveal() if self.passphrase else None
        try:
            return Tsk.from_bytes(self.signing_key.reveal().encode(), policy).signer(passphrase or None)
        except RuntimeError as error:
            raise Failure(
                f"The PGP signing key cannot be used: {_cause(error)}. Check its passphrase, that it has not "
                "expired, and that it is the whole text from -----BEGIN PGP PRIVATE KEY BLOCK-----."
            ) from error

    def _policy(self) -> Policy | None:
        from pysequoia import Policy

        if not self.old_keys:
            return None
        with tempfile.TemporaryDirectory() as folder:  # the library reads a policy only from a file
            path = Path(folder, "policy.toml")
            path.write_text(_OLD_KEYS_POLICY, encoding="utf-8")
            return Policy.from_sequoia_config_file(path)


def _cause(error: Exception) -> str:
    return redact(str(error)).partition("\n")[0].rstrip(".")
