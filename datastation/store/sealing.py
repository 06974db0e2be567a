"""Options as stored documents: the same shape as in TOML, with each secret sealed."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from sqlalchemy import JSON, Connection, Text, cast, select

from datastation.contracts.secrets import SEALED, STORED
from datastation.store.database import Store, all_tables
from datastation.store.tables import installation, shared
from datastation.store.vault import Vault

# Members' data, replies and the names of files and steps, which may look like anything.
_HOLD_DATA = ("runs", "rejections", "ledgers", "alert_states")


def sealed(store: Store, db: Connection, options: BaseModel) -> dict[str, Any]:
    def seal(secret: str) -> dict[str, str]:
        vault = store.vault
        # This waits for a rotation that is under way, so the key is looked up again after it.
        db.execute(store.insert_new(installation).values(name=Vault.MARK, value=vault.seal(vault.digest_key)))
        return {SEALED: store.vault.seal(secret)}

    return options.model_dump(mode="json", exclude_unset=True, exclude_none=True, context={"seal": seal})


def unsealed(store: Store, document: Any) -> Any:
    return _each_secret(document, lambda token: store.vault.unseal(token))


def without_secrets(document: Any) -> Any:
    return _each_secret(document, lambda _: dict(STORED))


def reseal_all(db: Connection, reseal: Callable[[str], str]) -> int:
    """Replaces the token of every secret in the database, and counts them."""
    values = db.execute(select(shared.c.name, shared.c.value).where(shared.c.value.is_not(None))).all()
    for name, token in values:
        db.execute(shared.update().where(shared.c.name == name).values(value=reseal(token)))
    return len(values) + _replace_in_documents(db, lambda token: {SEALED: reseal(token)})


def forget_all(db: Connection) -> int:
    """Leaves every secret as one that has not been entered yet, and counts those."""
    db.execute(shared.delete().where(shared.c.value.is_not(None)))
    db.execute(installation.delete().where(installation.c.name == Vault.MARK))
    return _replace_in_documents(db, lambda _: dict(STORED))


def _replace_in_documents(db: Connection, replace: Callable[[str], Any]) -> int:
    tokens = []

    def counting(token: str) -> Any:
        tokens.append(token)
        return replace(token)

    for table in all_tables():
        for column in table.columns:
            if not isinstance(column.type, JSON) or table.name in _HOLD_DATA:
                continue
            holding = select(column, *table.primary_key).where(cast(column, Text).contains(f'"{SEALED}"'))
            for document, *key in db.execute(holding).all():
                this = (part == value for part, value in zip(table.primary_key, key, strict=True))
                db.execute(table.update().where(*this).values({column: _each_secret(document, counting)}))
    return len(tokens)


def _each_secret(document: Any, replace: Callable[[str], Any]) -> Any:
    if isinstance(document, list):
        return [_each_secret(item, replace) for item in document]
    if not isinstance(document, dict):
        return document
    if SEALED in document:
        return replace(document[SEALED])
    return {key: _each_secret(value, replace) for key, value in document.items()}


def with_saved_secrets(document: Any, saved: Any) -> Any:
    """Fills each `{ stored = true }` from the same place in the saved document."""
    if document == STORED:
        return saved if isinstance(saved, dict) and (SEALED in saved or "env" in saved) else document
    if isinstance(document, dict) and isinstance(saved, dict):
        return {key: with_saved_secrets(value, saved.get(key)) for key, value in document.items()}
    if isinstance(document, list) and isinstance(saved, list):
        by_name = {item.get("name"): item for item in saved if isinstance(item, dict)}
        return [
            with_saved_secrets(item, by_name.get(item.get("name"))) if isinstance(item, dict) else item
            for item in document
        ]
    return document


def missing_secrets(document: Any, place: str = "") -> list[str]:
    """The places that still say `{ stored = true }`."""
    if document == STORED:
        return [place.lstrip(".")]
    parts = (
        document.items()
        if isinstance(document, dict)
        else enumerate(document, 1)
        if isinstance(document, list)
        else ()
    )
    return [found for key, value in parts for found in missing_secrets(value, f"{place}.{key}")]
