"""Makes, recognises and revokes the tokens of the REST API. Only a token's hash is kept."""

import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, select

from datastation.contracts.errors import nearest
from datastation.contracts.validation import Invalid
from datastation.definitions.names import checked_name
from datastation.operations import audit
from datastation.operations.confinement import checked_apps, covers
from datastation.operations.lookup import NotFound
from datastation.operations.users import ROLES, Role, token_hash
from datastation.store.database import Store
from datastation.store.token_tables import tokens

_PREFIX = "dst_"  # so that a scanner for leaked secrets can know one
_NOTED_EVERY_SECONDS = 60


@dataclass(frozen=True)
class Bearer:
    """The system that holds a token."""

    name: str
    role: Role
    apps: list[str] | None


def all_tokens(store: Store) -> list[Row[Any]]:
    shown = select(*(column for column in tokens.c if column is not tokens.c.token_hash))
    with store.read() as db:
        return [token for token in db.execute(shown.order_by(tokens.c.name)) if covers(token.apps)]


def add(store: Store, by: str, name: str, role: str, apps: list[str] | None = None) -> str:
    """Gives the token, which cannot be had again."""
    try:
        checked_name(name)
    except ValueError as error:
        raise Invalid([(["name"], f"{error}.")]) from None
    if role not in ROLES:
        raise Invalid([(["role"], "choose viewer, operator or admin.")])
    apps = checked_apps(store, role, apps)
    token = _PREFIX + secrets.token_urlsafe(32)
    new = store.insert_new(tokens).values(
        name=name, role=role, apps=apps, token_hash=token_hash(token), created=store.now, created_by=by
    )
    with store.write() as db:
        if (token_id := db.scalar(new.returning(tokens.c.id))) is None:
            raise Invalid(
                [(["name"], f"there is already a token '{name}'. Revoke it, or choose another name.")]
            )
        audit.record(store, db, by, "created", "token", name, token_id, detail=f"as {role}")
    return token


def revoke(store: Store, by: str, name: str) -> None:
    known = {token.name: token.id for token in all_tokens(store)}
    with store.write() as db:
        token_id = db.scalar(tokens.delete().where(tokens.c.id == known.get(name)).returning(tokens.c.id))
        if token_id is None:
            raise NotFound(f"There is no token '{name}'. {nearest(name, known)}")
        audit.record(store, db, by, "revoked", "token", name, token_id)


def bearer_of(store: Store, token: str) -> Bearer | None:
    this = tokens.c.token_hash == token_hash(token)
    with store.read() as db:
        found = db.execute(select(tokens, store.now.label("now")).where(this)).first()
    if found is None:
        return None
    # Not at each use, or every read would queue behind the writes of runs.
    if found.now - (found.used or 0) > _NOTED_EVERY_SECONDS:
        with store.write() as db:
            db.execute(tokens.update().where(this).values(used=store.now))
    return Bearer(found.name, found.role, found.apps)
