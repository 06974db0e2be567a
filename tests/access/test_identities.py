"""Who a person is here, given the claims that the identity provider has vouched for."""

import pytest

from datastation.contracts.errors import DefinitionError
from datastation.operations import identities, sessions, users

PASSWORD = "long enough"
RULES = [
    {"value": "staff", "role": "viewer"},
    {"value": "a-admins", "role": "admin", "apps": ["A"]},
    {"value": "b-admins", "role": "admin", "apps": ["B"]},
]


@pytest.fixture
def store(station):
    oidc = {"issuer": "https://login.example.org", "client_id": "a", "client_secret": "b"}
    station.configure(web={"public_url": "http://localhost"}, oidc=oidc | {"rules": RULES, "by_email": True})
    with station.store() as store:
        yield store


def session_of(store, subject, settings=None, **claims):
    """None if they are refused."""
    provider = store.settings.oidc.model_copy(update=settings)
    try:
        return identities.sign_in(store, provider, {"sub": subject, **claims}, "127.0.0.1")
    except identities.NotAdmitted:
        return None


def user(store, session):
    found = sessions.user_of(store, session)
    return found and (found.name, found.role, found.apps)


def test_groups_give_the_role_and_apps_afresh_at_each_sign_in(store):
    first = session_of(store, "ann", groups=["staff", "a-admins", "b-admins"])
    assert user(store, first) == ("ann", "admin", ["A", "B"])
    second = session_of(store, "ann", groups="staff")
    assert (user(store, first), user(store, second)) == (None, ("ann", "viewer", None))
    assert not session_of(store, "ann", groups="former staff")
    assert not user(store, second)


def test_a_like_named_account_or_another_issuers_subject_is_someone_else(store):
    users.add(store, "test", "root", "admin", PASSWORD)
    assert user(store, session_of(store, "1", preferred_username="Root", groups=["staff"]))[0] == "root-2"
    assert user(store, session_of(store, "1", preferred_username="new", groups=["staff"]))[0] == "root-2"
    elsewhere = {"issuer": "https://other.example.org"}
    assert user(store, session_of(store, "1", elsewhere, groups=["staff"]))[0] == "1"
    with pytest.raises(DefinitionError, match="signs in through the identity provider"):
        users.change_password(store, "test", "root-2", PASSWORD)
    with pytest.raises(sessions.WrongPassword):
        sessions.sign_in(store, "root-2", "", "127.0.0.1")


def test_only_a_verified_address_links_a_user_and_only_once(store):
    users.add(store, "test", "kim@example.org", "operator", "", ["A"])
    verified = {"email": "Kim@example.org", "email_verified": True}
    for claims in ({"email_verified": False}, {"email_verified": "false"}, {"email": "\u212aim@example.org"}):
        assert not session_of(store, "kim", **verified | claims)
    assert not session_of(store, "kim", {"by_email": False}, **verified)
    assert user(store, session_of(store, "kim", **verified)) == ("kim@example.org", "operator", ["A"])
    assert not session_of(store, "successor", **verified)
    assert user(store, session_of(store, "kim", email="new@example.org"))[0] == "kim@example.org"
