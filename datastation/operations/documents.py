"""All definitions as one document: `apply` takes what `export` gives."""

from typing import Any

from sqlalchemy import select

from datastation.contracts.errors import nearest
from datastation.contracts.validation import Invalid, Place
from datastation.operations.editing import Edit, editing
from datastation.operations.hash_targets import HashChoice
from datastation.store.database import Store
from datastation.store.sealing import without_secrets
from datastation.store.tables import connections, jobs

_SECTIONS = ("connections", "jobs")


def apply(
    store: Store,
    document: dict[str, Any],
    by: str,
    hashes: HashChoice | None = None,
    *,
    dry_run: bool = False,
) -> Edit:
    """Creates or updates what the document names, and leaves the rest alone."""
    for section, entries in document.items():
        if section not in _SECTIONS:
            raise Invalid([((), f"unknown key '{section}'. {nearest(section, _SECTIONS)}")])
        if not isinstance(entries, dict):
            raise Invalid([((section,), f"give each its own name, as in [{section}.members].")])
    if not any(document.values()):
        raise Invalid([((), "it defines no connection and no job.")])
    with editing(store, by, hashes, dry_run=dry_run) as edit:
        for section, save in (("connections", edit.save_connection), ("jobs", edit.save_job)):
            problems: list[tuple[Place, str]] = []
            for name, definition in document.get(section, {}).items():
                try:
                    save(name, definition)
                except Invalid as error:
                    problems += error.problems
            if problems:
                raise Invalid(problems)
    return edit


def export(store: Store) -> dict[str, Any]:
    """Each saved secret stands as `{ stored = true }`."""
    with store.read() as db:
        return {
            table.name: {
                name: without_secrets(document)
                for name, document in db.execute(
                    select(table.c.name, table.c.document).order_by(table.c.name)
                )
            }
            for table in (connections, jobs)
        }
