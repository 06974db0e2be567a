"""Empties the outbox. A message stays there until it is delivered, or is three days old."""

import logging
import threading
import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, exists, select

from datastation.contracts.errors import DataStationError, SignInRefused, Transient
from datastation.contracts.mail import AddressesRefused
from datastation.contracts.secrets import redact
from datastation.store.alert_tables import alert_outbox
from datastation.store.database import Store, StoreError
from datastation.store.processes import has_died, this_process
from datastation.store.queue import log_on_run

GIVE_UP_SECONDS = 3 * 86400
_FIRST_WAIT, _LONGEST_WAIT = 5, 900
_TAKEN_SECONDS = 600  # after which a sender on another machine counts as dead
_FREE = {"taken_by": None, "taken_until": 0}
_NAMES = {"ping": "ping to the monitor", "mail": "alert mail", "slack": "Slack alert", "teams": "Teams alert"}

_box = alert_outbox.c
_other = alert_outbox.alias()
_SAME_MONITOR = (_other.c.job_id == _box.job_id) & (_other.c.channel == "ping") & (_box.channel == "ping")
_couriers: dict[tuple[int, str], threading.Thread] = {}


def _is_due(now: float) -> ColumnElement[bool]:
    return (_box.due <= now) & (_box.taken_until <= now)


_DUE = select(_box.channel, _box.taken_by, _box.taken_until).where(_box.due <= bindparam("now")).distinct()


def channels_due(store: Store, now: float) -> list[str]:
    with store.read() as db:
        waiting = db.execute(_DUE, {"now": now}).all()
    if dead := {each.taken_by for each in waiting if each.taken_by and has_died(each.taken_by)}:
        with store.write() as db:
            db.execute(alert_outbox.update().where(_box.taken_by.in_(dead)).values(_FREE))
    due = {each.channel for each in waiting if each.taken_until <= now or each.taken_by in dead}
    return [channel for channel in _NAMES if channel in due]


def deliver_in_background(store: Store, channel: str, now: float) -> None:
    def work() -> None:
        try:
            for fault in deliver(store, channel, now):
                logging.getLogger(__name__).warning(fault)
        except StoreError as error:
            logging.getLogger(__name__).warning(error)
        finally:
            del _couriers[id(store), channel]

    thread = threading.Thread(target=work, name=f"alerts by {channel}", daemon=True)
    if _couriers.setdefault((id(store), channel), thread) is thread:
        thread.start()


def wait_for_background(store: Store) -> None:
    for channel in _NAMES:
        if thread := _couriers.get((id(store), channel)):
            thread.join()


def deliver(store: Store, channel: str, now: float) -> list[str]:
    """Tries each message that is due at `now` once, and returns what went wrong."""
    from datastation.service.alerts.sending import send

    began, faults = time.monotonic(), []
    while message := _take(store, channel, now, now + time.monotonic() - began + _TAKEN_SECONDS):
        try:
            refused, error = send(store, message), None
        except DataStationError as caught:
            refused, error = {}, caught
        with store.write() as db:
            ended = now + time.monotonic() - began
            faults += (
                _failed(store, db, message, error, ended)
                if error
                else _sent(store, db, message, refused, ended)
            )
    return faults


def _take(store: Store, channel: str, now: float, until: float) -> Row[Any] | None:
    """The least tried first, so that a bad message starves no other. A job's pings go in order."""
    first = (
        select(_box.id)
        .where(_box.channel == channel, _is_due(now), ~exists().where(_SAME_MONITOR, _other.c.id < _box.id))
        .order_by(_box.tries, _box.id)
        .limit(1)
    )
    with store.write() as db:
        taken = db.scalar(first.with_for_update(skip_locked=True))
        update = (
            alert_outbox.update().where(_box.id == taken).values(taken_by=this_process(), taken_until=until)
        )
        return db.execute(update.returning(alert_outbox)).first()


def _sent(store: Store, db: Connection, message: Row[Any], refused: dict[str, str], now: float) -> list[str]:
    """An address that was refused for the time being is tried again, alone."""
    if served := [address for address in message.recipients if address not in refused]:
        log_on_run(store, db, message.run_id, "info", f"The alert was mailed to {', '.join(served)}.")
    faults = [
        f"The mail server refused the alert for {address}: {reason}." for address, reason in refused.items()
    ]
    for fault in faults:
        log_on_run(store, db, message.run_id, "warning", fault)
    later = [address for address, reason in refused.items() if reason.startswith("4")]
    if later and now - message.created <= GIVE_UP_SECONDS:
        _put_back(db, message, now + _wait(message), recipients=later)
    else:
        db.execute(alert_outbox.delete().where(_box.id == message.id))
    return faults


def _failed(store: Store, db: Connection, message: Row[Any], error: Exception, now: float) -> list[str]:
    overtaken = select(_box.id).where(
        _box.id == message.id, exists().where(_SAME_MONITOR, _other.c.id > _box.id)
    )
    final = (
        isinstance(error, AddressesRefused) or now - message.created > GIVE_UP_SECONDS or db.scalar(overtaken)
    )
    # Repeating a wrong password could lock the mail account.
    wait = _LONGEST_WAIT if isinstance(error, SignInRefused) else _wait(message)
    fate = "was not sent" if final else "will be tried again"
    fault = redact(f"The {_NAMES[message.channel]} {fate}. {error}")
    concerned = [message]
    if final:
        db.execute(alert_outbox.delete().where(_box.id == message.id))
    else:
        _put_back(db, message, now + wait, error=fault)
    if message.channel == "mail" and isinstance(error, Transient | SignInRefused) and not final:
        # The server is the same for all: the others would each wait for it in vain.
        others = (_box.channel == "mail") & _is_due(now)
        concerned += db.execute(select(alert_outbox).where(others).with_for_update(skip_locked=True))
        waiting = alert_outbox.update().where(_box.id.in_([each.id for each in concerned]))
        db.execute(waiting.values(due=now + wait, error=fault))
    for each in concerned:
        if each.error != fault:
            log_on_run(store, db, each.run_id, "error" if final else "warning", fault)
    return [fault]


def _wait(message: Row[Any]) -> int:
    return int(min(_FIRST_WAIT * 2**message.tries, _LONGEST_WAIT))


def _put_back(db: Connection, message: Row[Any], due: float, **values: Any) -> None:
    this = alert_outbox.update().where(_box.id == message.id)
    db.execute(this.values(due=due, tries=message.tries + 1, **_FREE, **values))
