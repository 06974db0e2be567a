"""Options as stored documents: the same shape as in TOML, with each secret sealed."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection

from datastation.contracts.secrets import STORED
from datastation.store.database import Store
from datastation.store.vault import Vault

_SEALED = "$sealed"


def sealed(store: Store, db: Connection, options: BaseModel) -> dict[str, Any]:
    def seal(secret: str) -> dict[str, str]:
        store.set_value(db, Vault.MARK, store.vault.digest("mark"))
        return {_SEALED: store.vault.seal(secret)}

    return options.model_dump(mode="json", exclude_unset=True, exclude_none=True, context={"seal": seal})


def unsealed(store: Store, document: Any) -> Any:
    return _each_secret(document, lambda token: store.vault.unseal(token))


def without_secrets(document: Any) -> Any:
    return _each_secret(document, lambda _: dict(STORED))


def _each_secret(document: Any, replace: Callable[[str], Any]) -> Any:
    if isinstance(document, list):
        return [_each_secret(item, replace) for item in document]
    if not isinstance(document, dict):
        return document
    if _SEALED in document:
        return replace(document[_SEALED])
    return {key: _each_secret(value, replace) for key, value in document.items()}


def with_saved_secrets(document: Any, saved: Any) -> Any:
    """Fills each `{ stored = true }` from the same place in the saved document."""
    if document == STORED:
        return saved if isinstance(saved, dict) and (_SEALED in saved or "env" in saved) else document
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
