"""Signs people in and out. Sessions and failed tries are in the database, so every process agrees."""

import secrets
from typing import Any

from sqlalchemy import Connection, Row, Select, select
from werkzeug.security import check_password_hash, generate_password_hash

from datastation.contracts.errors import DefinitionError
from datastation.operations import audit
from datastation.operations.users import LONGEST_NAME, folded, token_hash
from datastation.store.database import Store
from datastation.store.user_tables import sessions, sign_in_tries, users

_SESSION_SECONDS = 7 * 86400
_PROVIDED_SESSION_SECONDS = 12 * 3600  # the provider is not asked again until then
_LOCK_MINUTES = 15
# The tightest limit is on the pair, so that a stranger's few guesses do not lock the owner out.
_TRIES_OF_A_NAME_AT_AN_ADDRESS, _TRIES_AT_AN_ADDRESS, _TRIES_OF_A_NAME = 5, 30, 50


class WrongPassword(DefinitionError):
    pass


class TooManyTries(DefinitionError):
    pass


def verify(store: Store, name: str, password: str, address: str) -> Row[Any]:
    """The user whose password this is. A wrong one counts towards a lock-out."""
    if not store.settings.passwords:
        raise DefinitionError("Passwords are switched off here. Use the other way to sign in.")
    name = folded(name)[: LONGEST_NAME + 1]
    with store.write() as db:
        _count_try(store, db, name, address)  # beforehand, so that tries made side by side count too
        user = db.execute(select(users).where(users.c.name == name)).first()
    if user is None or user.password_hash is None:
        generate_password_hash(password)  # takes as long as a check, so the delay gives no name away
    elif check_password_hash(user.password_hash, password):
        with store.write() as db:
            tries = sign_in_tries.c
            db.execute(sign_in_tries.delete().where(tries.name == name, tries.address == address))
        return user
    else:
        # Only for real names: an unknown one may be a password typed in the wrong box.
        with store.write() as db:
            audit.record(
                store, db, name, "failed to sign in", "user", name, user.id, detail=f"from {address}"
            )
    raise WrongPassword("The user name or password is wrong.")


def sign_in(store: Store, name: str, password: str, address: str) -> str:
    """The token of a new session."""
    user = verify(store, name, password, address)
    with store.write() as db:
        unchanged = users.update().where(users.c.id == user.id, users.c.password_hash == user.password_hash)
        if not db.execute(unchanged.values(signed_in=store.now)).rowcount:
            raise WrongPassword("The password has just been changed.")
        return _begin(store, db, user, _SESSION_SECONDS, f"from {address}")


def sign_in_vouched(store: Store, db: Connection, user: Row[Any], address: str) -> str:
    """For a user whom the identity provider has just vouched for."""
    db.execute(users.update().where(users.c.id == user.id).values(signed_in=store.now))
    return _begin(store, db, user, _PROVIDED_SESSION_SECONDS, f"from {address}, through {user.issuer}")


def _begin(store: Store, db: Connection, user: Row[Any], seconds: int, detail: str) -> str:
    token, until = secrets.token_urlsafe(32), store.now + seconds
    db.execute(sessions.delete().where(sessions.c.until < store.now))
    db.execute(sessions.insert().values(token_hash=token_hash(token), user_id=user.id, until=until))
    audit.record(store, db, user.name, "signed in", "user", user.name, user.id, detail=detail)
    return token


def user_of(store: Store, token: str) -> Row[Any] | None:
    live = (sessions.c.token_hash == token_hash(token)) & (sessions.c.until > store.now)
    known: Select[*tuple[Any, ...]] = select(
        users.c.name, users.c.role, users.c.apps, users.c.password_hash.is_not(None).label("has_password")
    )
    with store.read() as db:
        return db.execute(known.join(sessions).where(live)).first()


def sign_out(store: Store, token: str) -> None:
    with store.write() as db:
        db.execute(sessions.delete().where(sessions.c.token_hash == token_hash(token)))


def _count_try(store: Store, db: Connection, name: str, address: str) -> None:
    tries = sign_in_tries.c
    db.execute(sign_in_tries.delete().where(tries.time < store.now - _LOCK_MINUTES * 60))
    same_name, same_address = tries.name == name, tries.address == address
    recent = db.execute(select(same_name, same_address).where(same_name | same_address)).all()
    if (
        sum(all(each) for each in recent) >= _TRIES_OF_A_NAME_AT_AN_ADDRESS
        or sum(of_name for of_name, _ in recent) >= _TRIES_OF_A_NAME
        or sum(at_address for _, at_address in recent) >= _TRIES_AT_AN_ADDRESS
    ):
        raise TooManyTries(f"Too many wrong passwords. Try again in {_LOCK_MINUTES} minutes.")
    db.execute(sign_in_tries.insert().values(time=store.now, name=name, address=address))
