"""The service: on a clock that a test sets, in this process, or as `datastation serve`."""

import contextlib
import urllib.error
import urllib.request
from datetime import datetime

import pytest

from tests.support.system import free_port, wait_until


def at(text):
    """Seconds since 1970 of a time in ISO form, in UTC unless it says otherwise."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else datetime.fromisoformat(f"{text}Z")).timestamp()


class Clocked:
    """A store whose clock is `now`, and a scheduler that ticks only when told to. Nothing is executed."""

    def __init__(self, store):
        from sqlalchemy import Double, bindparam, cast

        self.store = store
        self.now = at("2030-01-01 00:00")
        store.now = cast(bindparam(None, callable_=lambda: self.now, type_=Double), Double)

    @contextlib.contextmanager
    def edit(self, when=None):
        from datastation.operations.editing import editing

        self.now = at(when) if when else self.now + 0.001
        with editing(self.store, "test") as edit:
            yield edit

    def save(self, schedule, when=None, name="job", **job):
        with self.edit(when) as edit:
            edit.save_job(name, {"schedule": schedule, **job})

    def tick(self, when=None):
        from datastation.service import scheduler

        self.now = at(when) if when else self.now
        while scheduler.tick(self.store):
            pass

    def runs(self):
        """Oldest first."""
        from datastation.operations.history import history

        return history(self.store)[::-1]

    def fired(self, when=None):
        """Ticks, and gives the due times of the runs that are queued, which then count as done."""
        from datastation.operations.history import instant
        from datastation.store.tables import runs

        self.tick(when)
        queued = [instant(run.due)[:-1].replace("T", " ") for run in self.runs() if run.status == "queued"]
        with self.store.write() as db:
            db.execute(runs.update().where(runs.c.status == "queued").values(status="succeeded"))
        return queued


@pytest.fixture
def clocked(station):
    with station.store() as store:
        yield Clocked(store)


@pytest.fixture
def start_service(station):
    """Starts a `Service` on the station, without the web app. It has the `store` that it works on."""
    with contextlib.ExitStack() as started:

        def start():
            from datastation.service.service import Service

            store = started.enter_context(station.store())
            service = started.enter_context(Service(store))
            service.store = store
            return service

        yield start


def health_of(url):
    """The status and text of /healthz, or None while nothing listens."""
    try:
        with urllib.request.urlopen(f"{url}/healthz", timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()
    except OSError:
        return None


@pytest.fixture
def serve(station):
    """Starts `datastation serve` on a free port and waits for it. The process has its `url`."""

    def start(**options):
        listen = f"127.0.0.1:{free_port()}"
        station.configure(web={"listen": listen})
        process = station.start("serve", **options)
        process.url = f"http://{listen}"
        wait_until(lambda: process.poll() is not None or health_of(process.url), seconds=60)
        assert process.poll() is None, process.stderr.read()
        return process

    return start
