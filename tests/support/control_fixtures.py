"""Jobs that control one another, run in the foreground or by the service."""

import sys

import pytest

from tests.support.system import wait_until


def act(type, name=None, /, step=None, **options):
    """A control step. `step` holds the step's own keys, and the rest are the action's."""
    return {"name": name or type, "action": {"type": type, **options}, **(step or {})}


def call(name, body="{}", **options):
    """A fixed body, posted to /NAME of the connection "crm"."""
    return {"name": name, "connection": "crm", "path": f"/{name}", "body": body, **options}


class Jobs:
    def __init__(self, station, store, served):
        self.station, self.store, self.served = station, store, served

    def define(self, name, *steps, **job):
        """Without a source."""
        self.station.define(*steps, name=name, source=None, delta=None, **job)

    def queue(self, job, **request):
        from datastation.operations.runs import queue_run
        from datastation.store.queue import RunRequest

        return queue_run(self.store, job, "test", RunRequest(**request))

    def run(self, job="members", **request):
        """The ended run, as the history has it."""
        from datastation.operations.runs import run_now
        from datastation.store.queue import RunRequest

        if self.served:
            ran = self.ended(self.queue(job, **request))
        else:
            ran = run_now(self.store, job, "test", RunRequest(**request))
        assert "Unexpected fault" not in self.log(ran.id)
        return ran

    def get(self, run_id):
        from datastation.operations.history import get_run

        return get_run(self.store, run_id)

    def ended(self, run_id):
        wait_until(lambda: self.get(run_id).ended, seconds=60)
        return self.get(run_id)

    def log(self, run_id):
        from datastation.operations.history import log_of

        return "\n".join(line.message for line in log_of(self.store, run_id))

    def start(self, job):
        """Returns the run's id while it goes on."""
        if self.served:
            return self.queue(job)
        before = len(self.station.history(job))
        self.station.start("run", job)
        wait_until(lambda: len(self.station.history(job)) > before)
        return self.station.history(job)[0]["run"]

    def await_log(self, run_id, text):
        wait_until(lambda: text in self.log(run_id))


@pytest.fixture(params=["foreground", "service"])
def jobs(request, station, crm, start_service):
    """The service has one place for runs. The script "python" runs its first argument."""
    station.configure(runs_at_once=1, scripts={"python": [sys.executable, "-c"], "gone": ["no-such-program"]})
    with station.store() as store:
        if request.param == "service":
            start_service()
        yield Jobs(station, store, request.param == "service")


in_the_foreground = pytest.mark.parametrize("jobs", ["foreground"], indirect=True)
by_the_service = pytest.mark.parametrize("jobs", ["service"], indirect=True)


def statuses(ran):
    return [step["status"] for step in ran.steps]


def posted(crm):
    """The path and body of each request since the last look."""
    found = [(request.path, request.json) for request in crm.requests]
    crm.requests.clear()
    return found
