"""Members' data is kept only for `keep_payloads`: the copies, and what logs and errors quote of it."""

import re

from sqlalchemy import Connection, select

from datastation.store.database import Store
from datastation.store.tables import log_lines, payloads, rejections, runs

_CLEANED_UNTIL = "cleaned until"
# What may quote a row: rejected keys and their reasons, a partner's reply, a request's path.
_QUOTING = {
    r"^Rejected .*": "Rejected a row.",
    r"(\d rows? rejected)\..*": r"\1.",
    r"( answered \d{3}[^:.]*): .*": r"\1.",
    r"(https?://[^/\s]+)/\S+": r"\1/…",
}


def without_quotes(text: str) -> str:
    for pattern, kept in _QUOTING.items():
        text = re.sub(pattern, kept, text, flags=re.DOTALL)
    return text


def expire_copies(store: Store, db: Connection) -> None:
    before = db.execute(select(store.now)).scalar_one() - store.settings.keep_payloads.total_seconds()
    for table in (payloads, rejections):
        db.execute(table.delete().where(table.c.created < before))
    newly = (runs.c.ended >= store.get_value(db, _CLEANED_UNTIL, 0)) & (runs.c.ended < before)
    if db.scalar(select(runs.c.id).where(newly).limit(1)) is None:
        return
    for run in db.execute(
        select(runs.c.id, runs.c.error, runs.c.steps).where(newly, runs.c.error > "")
    ).all():
        steps = [step | {"error": step["error"] and without_quotes(step["error"])} for step in run.steps]
        db.execute(
            runs.update().where(runs.c.id == run.id).values(error=without_quotes(run.error), steps=steps)
        )
    lines = select(log_lines.c.id, log_lines.c.message).join(runs).where(newly, log_lines.c.level != "info")
    for line in db.execute(lines).all():
        if (cleaned := without_quotes(line.message)) != line.message:
            db.execute(log_lines.update().where(log_lines.c.id == line.id).values(message=cleaned))
    store.set_value(db, _CLEANED_UNTIL, before)
