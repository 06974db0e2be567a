"""The mail settings: those saved in the web app, with the config file winning key by key."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection

from datastation.contracts.errors import DefinitionError, Failure
from datastation.contracts.mail import MailServer, addresses, new_message, send_mail
from datastation.contracts.validation import Invalid, validated
from datastation.definitions.alerts import Alerts
from datastation.operations import audit
from datastation.settings import Email
from datastation.store.alert_tables import alert_outbox
from datastation.store.database import Store
from datastation.store.sealing import missing_secrets, sealed, unsealed, with_saved_secrets, without_secrets

_NAME = "email"
_SIGN_INS = {"password", "oauth2"}
_ROUTE = {"host", "port", "security", "ca_certificate"}


def fixed_keys(store: Store) -> set[str]:
    """What the config file decides. With a secret, that is also where it goes, and the way of signing in."""
    keys = store.settings.email.model_fields_set
    return keys | _SIGN_INS | _ROUTE if keys & _SIGN_INS else set(keys)


def mail_settings(store: Store, db: Connection) -> Email:
    """As they take effect. A saved secret stands as `{ stored = true }`."""
    return _overlaid(store, without_secrets(store.get_value(db, _NAME, {})))


def mail_server(store: Store) -> MailServer:
    """With its secrets, ready to send through."""
    with store.read() as db:
        saved = store.get_value(db, _NAME, {})
    return _complete(_overlaid(store, unsealed(store, saved)))


def why_no_mail(settings: Email) -> str | None:
    try:
        _complete(settings)
    except DefinitionError as error:
        return str(error)
    return None


def advice_on_alerts(store: Store, db: Connection, alerts: Alerts) -> Iterator[str]:
    if alerts.when == "none":
        if alerts.overdue_after or alerts.on_start or alerts.chats:
            yield 'Its alerts are set to "none", so no overdue, start, Slack or Teams alert is sent.'
        return
    settings = mail_settings(store, db)
    has_recipients = bool(alerts.to or settings.to)
    if not has_recipients and (alerts.chats or alerts.ping_url):
        return  # it wants no mail
    if reason := why_no_mail(settings):
        yield f"Its alerts cannot be mailed. {reason}"
    if not has_recipients:
        yield "Its alerts have no recipient. Give them addresses, or set default recipients for e-mail."


def _overlaid(store: Store, saved: dict[str, Any]) -> Email:
    fixed = store.settings.email
    if not saved:
        return fixed
    own = validated(Email, saved)
    return own.model_copy(update={key: getattr(fixed, key) for key in fixed_keys(store)})


def _complete(settings: Email) -> MailServer:
    cure = "under [email] in the config file or on the Settings page."
    if not settings.host and (settings.password or settings.oauth2):
        raise DefinitionError("No mail server is set. Set its host in the same place as its secret.")
    if not settings.host:
        raise DefinitionError(f"No mail server is set. Set one {cure}")
    if not settings.sender:
        raise DefinitionError(f"The mail settings have no sender. Set one {cure}")
    if settings.username and not (settings.password or settings.oauth2):
        raise DefinitionError(f"The mail settings have a username but no password. Set one {cure}")
    return MailServer.model_construct(**{key: getattr(settings, key) for key in MailServer.model_fields})


def save_mail_settings(store: Store, document: Any, by: str) -> None:
    """Replaces what was saved. Mail that waits is then tried again at once."""
    settings = validated(Email, document, (_NAME,))
    with store.write() as db:
        stored, before = sealed(store, db, settings), store.get_value(db, _NAME, {})
        if _address(_overlaid(store, without_secrets(stored))) == _address(mail_settings(store, db)):
            stored = with_saved_secrets(stored, before)
        stored = {key: value for key, value in stored.items() if key not in fixed_keys(store)}
        if missing := missing_secrets(stored):
            place = (_NAME, *missing[0].split("."))
            raise Invalid([(place, "enter this secret, as none is saved for this mail server.")])
        store.set_value(db, _NAME, stored)
        db.execute(alert_outbox.update().where(alert_outbox.c.channel == "mail").values(due=0))
        audit.record(store, db, by, "updated", "settings", _NAME, document=without_secrets(stored))


def _address(settings: Email) -> tuple[object, ...]:
    """Where the secrets go."""
    return settings.host, settings.port_used, settings.oauth2 and settings.oauth2.authority


def send_test_mail(store: Store, to: str = "") -> str:
    """To the default recipients, unless others are named. It is tried once; a fault is raised."""
    server = mail_server(store)
    try:
        with store.read() as db:
            recipients = addresses(to or mail_settings(store, db).to)
    except ValueError as error:
        raise DefinitionError(f"{error}.") from None
    if not recipients:
        raise DefinitionError("Name an address for the test mail, or set the default recipients.")
    text = "This is a test from DataStation. Its alerts will reach you the same way."
    if refused := send_mail(server, new_message(recipients, "[DataStation] Test mail", text)):
        reasons = "; ".join(f"{address} ({reason})" for address, reason in refused.items())
        raise Failure(f"{server.named} took the test mail, but not for {reasons}.")
    return f"{server.named} took a test mail for {', '.join(recipients)}."
