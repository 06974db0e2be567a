"""The trail of who changed or ran what, and when."""

from typing import Any

from sqlalchemy import Connection

from datastation.store.database import Store
from datastation.store.tables import audit


def record(
    store: Store,
    db: Connection,
    who: str,
    action: str,
    kind: str,
    name: str,
    subject_id: int | None = None,
    *,
    detail: str = "",
    document: dict[str, Any] | None = None,
) -> None:
    """A document comes without its secrets."""
    entry = {"who": who, "action": action, "kind": kind, "name": name, "subject_id": subject_id}
    db.execute(audit.insert().values(time=store.now, detail=detail, document=document, **entry))
