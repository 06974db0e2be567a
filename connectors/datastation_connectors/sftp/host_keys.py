"""Reads host keys in the forms that people paste."""

import base64
import hashlib
import re
from dataclasses import dataclass

_KEY = re.compile(r"(?<!\S)((?:ssh|ecdsa|sk)-\S+)\s+(AAAA[A-Za-z0-9+/]*)")  # cut short, it matches no server
_FINGERPRINT = re.compile(r"(?:^|\s|(?i:SHA256:))([A-Za-z0-9+/]{43})=?(?!\S)")


@dataclass(frozen=True)
class Pin:
    fingerprint: str
    key_type: str | None = None  # a fingerprint does not tell


def pins(text: str) -> list[Pin]:
    """One a line, so that a partner's old and new key can both be accepted while it changes over."""
    lines = (line.strip() for line in text.splitlines())
    return [_pin(line) for line in lines if line and not line.startswith("#")]


def _pin(line: str) -> Pin:
    if not line.startswith("@"):  # known_hosts marks revoked keys and authorities so
        if (key := _KEY.search(line)) and len(key[2]) % 4 != 1:
            digest = hashlib.sha256(base64.b64decode(key[2] + "==")).digest()
            return Pin("SHA256:" + base64.b64encode(digest).decode().rstrip("="), key[1])
        if fingerprint := _FINGERPRINT.search(line):
            return Pin("SHA256:" + fingerprint[1])
    raise ValueError(
        'write the host key as "ssh-ed25519 AAAA…", as a known_hosts line or as "SHA256:…". '
        "Or leave it empty and test the connection, which shows the server's key"
    )
