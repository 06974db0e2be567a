"""Adds, changes and removes the people who sign in."""

import hashlib
import re
import secrets
from typing import Any, Literal, get_args

from sqlalchemy import Connection, Row, select
from werkzeug.security import generate_password_hash

from datastation.contracts.errors import DefinitionError, nearest
from datastation.contracts.validation import Invalid
from datastation.operations import audit
from datastation.operations.lookup import NotFound
from datastation.store.database import Store
from datastation.store.user_tables import sessions, sign_in_tries, users

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # each may do all that those before it may
SHORTEST_PASSWORD, LONGEST_PASSWORD, LONGEST_NAME = 8, 256, 100
_INVITATION = "invitation"


def folded(name: str) -> str:
    return name.strip().lower()


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def all_users(store: Store) -> list[Row[Any]]:
    shown = select(users.c.id, users.c.name, users.c.role, users.c.signed_in)
    with store.read() as db:
        return list(db.execute(shown.order_by(users.c.name)))


def nobody_yet(db: Connection) -> bool:
    return db.scalar(select(users.c.id).limit(1)) is None


def add(store: Store, by: str, name: str, role: str, password: str) -> None:
    user = _new_user(name, role, password)
    with store.write() as db:
        _insert(store, db, by, user)


def invite_first_admin(store: Store) -> str | None:
    """A token that makes the first admin and ends any earlier one. None once there is a user."""
    token = secrets.token_urlsafe(24)
    with store.write() as db:
        if not nobody_yet(db):
            return None
        store.set_value(db, _INVITATION, token_hash(token))
    return token


def is_invited(store: Store, db: Connection, token: str) -> bool:
    return secrets.compare_digest(store.get_value(db, _INVITATION, ""), token_hash(token))


def add_first_admin(store: Store, token: str, name: str, password: str) -> None:
    user = _new_user(name, "admin", password)
    with store.write() as db:
        _take_turn(store, db)
        if not is_invited(store, db, token):
            raise DefinitionError("This link has been used, or a newer one has replaced it.")
        _insert(store, db, user["name"], user)


def change_password(store: Store, by: str, name: str, password: str) -> None:
    """Signs the user out everywhere, and lifts a lock-out."""
    hashed = _hashed(password)
    with store.write() as db:
        user = _named(db, name)
        _change(db, user, password_hash=hashed)
        db.execute(sign_in_tries.delete().where(sign_in_tries.c.name == user.name))
        audit.record(store, db, by, "changed password", "user", user.name, user.id)


def change_role(store: Store, by: str, name: str, role: str) -> None:
    """Signs the user out everywhere."""
    _require_role(role)
    with store.write() as db:
        _take_turn(store, db)
        user = _named(db, name)
        if user.role != role:
            _require_another_admin(db, user)
            _change(db, user, role=role)
            detail = f"from {user.role} to {role}"
            audit.record(store, db, by, "changed role", "user", user.name, user.id, detail=detail)


def remove(store: Store, by: str, name: str) -> None:
    with store.write() as db:
        _take_turn(store, db)
        user = _named(db, name)
        _require_another_admin(db, user)
        db.execute(users.delete().where(users.c.id == user.id))
        audit.record(store, db, by, "deleted", "user", user.name, user.id)


def _take_turn(store: Store, db: Connection) -> None:
    """On PostgreSQL, this row's lock keeps two admins from removing each other at once."""
    store.set_value(db, "editing users", True)


def _new_user(name: str, role: str, password: str) -> dict[str, str]:
    name = folded(name)
    if not re.fullmatch(rf"\w[\w.@+'-]{{0,{LONGEST_NAME - 1}}}", name):
        advice = f"use up to {LONGEST_NAME} letters and digits without spaces, or an e-mail address."
        raise Invalid([(["username"], advice)])
    _require_role(role)
    return {"name": name, "role": role, "password_hash": _hashed(password)}


def _insert(store: Store, db: Connection, by: str, user: dict[str, str]) -> None:
    user_id = db.scalar(store.insert_new(users).values(created=store.now, **user).returning(users.c.id))
    if user_id is None:
        raise Invalid([(["username"], f"there is already a user '{user['name']}'.")])
    store.set_value(db, _INVITATION, "")
    audit.record(store, db, by, "created", "user", user["name"], user_id, detail=f"as {user['role']}")


def _change(db: Connection, user: Row[Any], **values: str) -> None:
    db.execute(users.update().where(users.c.id == user.id).values(**values))
    db.execute(sessions.delete().where(sessions.c.user_id == user.id))


def _named(db: Connection, name: str) -> Row[Any]:
    user = db.execute(select(users).where(users.c.name == folded(name))).first()
    if user is None:
        raise NotFound(f"There is no user '{name}'. {nearest(name, db.scalars(select(users.c.name)))}")
    return user


def _hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise Invalid([(["password"], f"use from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")])
    return generate_password_hash(password)


def _require_role(role: str) -> None:
    if role not in ROLES:
        raise Invalid([(["role"], "choose viewer, operator or admin.")])


def _require_another_admin(db: Connection, user: Row[Any]) -> None:
    others = select(users.c.id).where(users.c.role == "admin", users.c.id != user.id).limit(1)
    if user.role == "admin" and db.scalar(others) is None:
        raise DefinitionError(f"'{user.name}' is the only admin. Make someone else an admin first.")
