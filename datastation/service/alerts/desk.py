"""One pass over the news: the jobs that it concerns, and the messages that it queues."""

from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Row, select

from datastation.contracts.mail import addresses
from datastation.contracts.validation import validated
from datastation.definitions.alerts import Alerts
from datastation.operations.mail import mail_settings, why_no_mail
from datastation.service.alerts.notices import Notice
from datastation.settings import Email
from datastation.store.alert_tables import alert_outbox, alert_states
from datastation.store.database import Store
from datastation.store.queue import log_on_run
from datastation.store.sealing import without_secrets


@dataclass(frozen=True)
class AlertedJob:
    id: int
    name: str
    document: dict[str, Any]

    @cached_property
    def alerts(self) -> Alerts:
        """Without their secrets, which only sending needs."""
        given = self.document.get("alerts")
        return validated(Alerts, without_secrets(given)) if given else Alerts.model_construct()

    @property
    def enabled(self) -> bool:
        return bool(self.document.get("enabled", True))


@dataclass
class Desk:
    store: Store
    db: Connection  # in a transaction that no other process's alerts overlap
    now: float

    @cached_property
    def _email(self) -> Email:
        return mail_settings(self.store, self.db)

    @cached_property
    def _zone(self) -> str:
        return self.store.timezone()

    def state(self, job: AlertedJob) -> Row[Any]:
        self.db.execute(self.store.insert_new(alert_states).values(job_id=job.id))
        return self.db.execute(select(alert_states).where(alert_states.c.job_id == job.id)).one()

    def remember(self, job: AlertedJob, **values: Any) -> None:
        self.db.execute(alert_states.update().where(alert_states.c.job_id == job.id).values(values))

    def link(self, path: str) -> str:
        web = self.store.settings.web
        return (web.public_url or f"http://{web.listen}").rstrip("/") + path

    def moment(self, job: AlertedJob, seconds: float) -> str:
        zone = ZoneInfo(job.document.get("timezone") or self._zone)
        return datetime.fromtimestamp(seconds, zone).strftime("%Y-%m-%d %H:%M:%S %Z")

    def recipients(self, job: AlertedJob) -> list[str]:
        return [] if job.alerts.when == "none" else addresses(job.alerts.to or self._email.to)

    def chats(self, job: AlertedJob) -> list[str]:
        return [] if job.alerts.when == "none" else job.alerts.chats

    def is_heard(self, job: AlertedJob) -> bool:
        return bool(self.chats(job) or self.recipients(job))

    def announce(self, job: AlertedJob, notice: Notice, run_id: int | None = None) -> None:
        self.mail(job, self.recipients(job), notice, run_id)
        for chat in self.chats(job):
            self.post(job, chat, notice, run_id)

    def mail(self, job: AlertedJob, to: list[str], notice: Notice, run_id: int | None) -> None:
        if not to:
            return
        if reason := why_no_mail(self._email):
            log_on_run(self.store, self.db, run_id, "warning", f"The alert was not mailed. {reason}")
        else:
            self._queue(job, "mail", asdict(notice), run_id, recipients=to)

    def post(self, job: AlertedJob, chat: str, notice: Notice, run_id: int | None) -> None:
        self._queue(job, chat, asdict(notice) | {"details": []}, run_id)

    def ping(self, job: AlertedJob, suffix: str, run_id: int) -> None:
        """An earlier ping that has not got through would now mislead the monitor."""
        if job.alerts.ping_url:
            box = alert_outbox.c
            self.db.execute(
                alert_outbox.delete().where(box.job_id == job.id, box.channel == "ping", box.tries > 0)
            )
            self._queue(job, "ping", {"suffix": suffix}, run_id)

    def _queue(self, job: AlertedJob, channel: str, content: Any, run_id: int | None, **more: Any) -> None:
        self.db.execute(
            alert_outbox.insert().values(
                job_id=job.id,
                run_id=run_id,
                channel=channel,
                content=content,
                created=self.now,
                due=0,
                **more,
            )
        )
