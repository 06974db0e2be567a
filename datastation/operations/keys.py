"""The secret key: checking it, rotating it, and going on without one that is lost."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from datastation.contracts.errors import DefinitionError
from datastation.operations import audit
from datastation.operations.backups.archive import whole_file
from datastation.operations.idleness import alone
from datastation.store import sealing
from datastation.store.database import Store
from datastation.store.vault import KEY_FILE, KEY_VARIABLE, Cipher, KeyTrouble, Vault, new_key

NEW_KEY_VARIABLE = "DATASTATION_NEW_SECRET_KEY"


@dataclass(frozen=True)
class Rotation:
    secrets: int
    retired: Path | None  # the old key, which earlier backups need; none if it came from the environment


def key_trouble(store: Store) -> str | None:
    """Makes no key where none is needed yet."""
    vault = store.vault
    try:
        if vault.proof or os.environ.get(KEY_VARIABLE) or (store.settings.home / KEY_FILE).exists():
            Cipher(vault.key)
    except KeyTrouble as trouble:
        return str(trouble)
    return None


def rotate(store: Store, by: str) -> Rotation:
    """Wherever it is cut short, one key opens every secret, and that key is at hand."""
    given = os.environ.get(NEW_KEY_VARIABLE, "").strip().encode()
    if os.environ.get(KEY_VARIABLE):
        if not given:
            raise DefinitionError(
                f"The key comes from {KEY_VARIABLE}. Make another with `datastation key new`, keep it safe, "
                f"and run this again with {NEW_KEY_VARIABLE} set to it."
            )
        return _reseal(store, by, given, None)
    path, key = store.settings.home / KEY_FILE, given or new_key()
    with FileLock(f"{path}.lock", mode=0o600):
        rotation = _reseal(store, by, key, path)
        _write_keys(path, key)
    return rotation


def _reseal(store: Store, by: str, key: bytes, path: Path | None) -> Rotation:
    cipher, retired = Cipher(key), None
    _ = store.vault.key  # a missing or wrong one is reported before anything waits
    with alone(store) as db:
        old = store.vault
        if old.key == key:
            raise DefinitionError(f"{NEW_KEY_VARIABLE} holds the key that is in use. Give it a new one.")
        count = sealing.reseal_all(db, lambda token: cipher.seal(old.unseal(token)))
        store.set_value(db, Vault.MARK, cipher.seal(old.digest_key))
        audit.record(store, db, by, "rotated", "installation", "secret key")
        if path:
            retired = path.with_name(f"{path.name}.until-{time.time_ns() // 1_000_000}")
            _write_keys(retired, old.key)
            _write_keys(path, key, old.key)
    return Rotation(count, retired)


def _write_keys(path: Path, *keys: bytes) -> None:
    with whole_file(path) as file:
        file.write(b"\n".join(keys))


def forget_secrets(store: Store, by: str) -> int:
    """Returns how many must be entered again. Jobs, hashes and history stay."""
    if not key_trouble(store):
        raise DefinitionError("The secret key opens the saved secrets, so there is nothing to forget.")
    with alone(store) as db:
        audit.record(store, db, by, "forgot", "installation", "all secrets")
        return sealing.forget_all(db)
