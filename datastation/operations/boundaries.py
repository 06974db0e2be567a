"""Keeps an edit from reaching across apps, and its refusals from naming another app's jobs."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from datastation.contracts.errors import DefinitionError, nearest
from datastation.contracts.validation import Invalid
from datastation.operations import dependencies
from datastation.operations.confinement import names_in, reach
from datastation.store.catalog import connection_names_in
from datastation.store.tables import connections, jobs


def require_own_connections(db: Connection) -> None:
    """A connection that belongs to an app serves only that app's jobs."""
    app = connections.c.document["app"].as_string()
    owned = db.execute(select(connections.c.name, app.label("app")).where(app != ""))
    owners = {row.name: row.app for row in owned}
    if not owners:
        return
    for job in db.execute(select(jobs.c.name, jobs.c.app, jobs.c.document)).all():
        for name in sorted(connection_names_in(job.document)):
            if owners.get(name, job.app) != job.app:
                raise DefinitionError(
                    f"The job '{job.name}' cannot use the connection '{name}', which belongs to the app "
                    f"'{owners[name]}'. Put both in one app."
                )


def require_sound_graph(db: Connection, saved: Collection[int]) -> None:
    """The jobs that were `saved` may name only jobs that the asker reaches."""
    if reach() is None:
        dependencies.require_sound_graph(db)
        return
    known = names_in(db, jobs)
    rows = db.execute(select(jobs.c.name, jobs.c.document).where(jobs.c.id.in_(saved)))
    links = [link for name, document in rows for link in dependencies.links_in(name, document)]
    if unknown := [link for link in links if link.other not in known]:
        raise Invalid(
            [
                (link.place, f"there is no job '{link.other}'. {nearest(link.other, known)}")
                for link in unknown
            ]
        )
    try:
        dependencies.require_sound_graph(db)
    except Invalid as error:
        others = set(db.scalars(select(jobs.c.name))) - known
        if any(f"'{name}'" in str(error) for name in others):
            raise DefinitionError(
                "This makes a cycle through a job outside your apps. Ask whoever runs DataStation."
            ) from None
        raise


def require_unused(db: Connection, job: str) -> None:
    if not names_in(db, jobs).issuperset(dependencies.users_of(db, job)):
        raise DefinitionError(
            f"The job '{job}' is used by a job outside your apps. Ask whoever runs DataStation to change that."
        )
    dependencies.require_unused(db, job)
