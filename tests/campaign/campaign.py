"""Sets the stage, deals the faults, lets things settle, and has the checker judge."""

import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random

from tests.campaign import checker
from tests.campaign.destinations import Api, FileDrop
from tests.campaign.faults import Faults
from tests.campaign.installation import PLACES, Installation
from tests.campaign.source import Source

_PACE_SECONDS = 0.4
_AT_ONCE = 10
_STUCK_SECONDS = 120
_RUNS = (
    "select r.id, j.name as job, status, trigger, due, error, facts->>'cause' as cause "
    "from runs r join jobs j on j.id = job_id"
)
_SESSIONS = "select pid, state, state_change, wait_event, pg_blocking_pids(pid), query from pg_stat_activity"


@dataclass
class Report:
    struck: Counter
    figures: dict
    breaches: dict  # sentences, by promise

    @property
    def passed(self):
        return not any(self.breaches.values())


class History:
    """Every run, though the job prunes it later, and those that stay queued or running too long."""

    def __init__(self, database):
        self.runs, self.stuck = {}, set()
        self.sessions = []  # of the database, as a run was found stuck
        self._database, self._active_since = database, {}

    def look(self):
        """The runs that have not ended."""
        self.runs |= {run["id"]: run for run in self._database.rows(_RUNS) or ()}
        active = [run for run in self.runs.values() if run["status"] in ("queued", "running")]
        for run in active:
            state, now = (run["id"], run["status"]), time.monotonic()
            if now - self._active_since.setdefault(state, now) > _STUCK_SECONDS:
                self.stuck.add("Run {} stayed {}.".format(*state))
                self.sessions = self._database.rows(_SESSIONS) or []
        return active


def _plan(mix, count, chance):
    """Every kind comes once before any comes again."""
    kinds = chance.sample(list(mix), len(mix))
    return [*kinds, *chance.choices(list(mix), list(mix.values()), k=count)][:count]


def _deal(faults, count, seed, history, tell):
    struck, room = Counter(), threading.Semaphore(_AT_ONCE)

    def strike(fault, chance):
        try:
            deadline = time.monotonic() + _STUCK_SECONDS
            while not fault(chance):
                if time.monotonic() > deadline:
                    faults.stuck.append(f"No run came along for {fault.__name__}.")
                    return
            struck[fault.__name__] += 1
        finally:
            room.release()

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        dealt, began = [], time.monotonic()
        for number, fault in enumerate(_plan(faults.mix(), count, Random(seed)), 1):
            room.acquire()
            if faults.stuck or history.stuck or any(each.done() and each.exception() for each in dealt):
                break
            dealt.append(pool.submit(strike, fault, Random(f"{seed} {number}")))
            time.sleep(_PACE_SECONDS)
            if number % 10 == 0:
                history.look()
            if number % 50 == 0:
                tell(f"{number} faults dealt in {time.monotonic() - began:.0f} s, {len(history.runs)} runs.")
    for each in dealt:
        each.result()
    return struck


def _settle(site, history):
    """Waits for one scheduled run of each job to succeed on the source as it now stays. Returns those with none."""
    history.look()
    newest, behind = max(history.runs, default=0), set(PLACES)
    deadline = time.monotonic() + _STUCK_SECONDS
    while behind and time.monotonic() < deadline:
        time.sleep(0.3)
        history.look()
        behind -= {r["job"] for r in history.runs.values() if r["id"] > newest and r["status"] == "succeeded"}
    site.command("pause")
    while history.look() and not history.stuck:
        time.sleep(0.3)
    last_errors = {run["job"]: run["error"] for _, run in sorted(history.runs.items())}
    return [f"{job} did not succeed again: {last_errors.get(job)}" for job in sorted(behind)]


def _keep_logs(folder, site, history):
    logs = {machine.name: machine.log for machine in site.machines}
    logs["runs"] = [f"{run}\n" for _, run in sorted(history.runs.items())]
    logs["deliveries"] = [f"{delivery}\n" for delivery in (*site.api.accepted, *site.drop.accepted)]
    logs["postgresql"] = [(site.database.folder / "log").read_text()]
    logs["sessions"] = [f"{session}\n" for session in history.sessions]
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in logs.items():
        (folder / f"{name}.log").write_text("".join(lines))


def run_campaign(count, seed, *, sabotage=False, logs=None, tell=print):
    began = time.monotonic()
    with ExitStack() as cleanup:
        # Not in the checkout, which the postgres account may be unable to enter.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="datastation-campaign-")))
        folder.chmod(0o711)
        (folder / "source").mkdir()
        source = Source(folder / "source" / "members.db", Random(f"{seed} source"))
        with Api() as api, FileDrop(folder / "sshd") as drop:
            site = Installation(folder, cleanup, source, api, drop, sabotage)
            faults, history = Faults(site), History(site.database)
            if logs:
                cleanup.callback(_keep_logs, logs, site, history)
            source.start()
            try:
                struck = _deal(faults, count, seed, history, tell)
            finally:
                source.stop()
            behind = _settle(site, history)
            for machine in site.machines:
                machine.kill()
        rows = source.rows()
    deliveries, runs = [*api.accepted, *drop.accepted], history.runs
    figures = {
        "Faults": struck.total(),
        "Seconds": round(time.monotonic() - began),
        "Changes to the source": source.changes,
        **Counter(f"Runs {run['status']}" for run in runs.values()),
        "Rows delivered": sum(len(delivery.rows) for delivery in deliveries),
        "Rows sent again": len(list(checker.resends(deliveries, source.undone))),
    }
    breaches = {
        "Rows lost": checker.lost_rows(rows, deliveries),
        "Partial files under a final name": drop.partial,
        "Times fired twice": checker.fired_twice(runs),
        "Runs stuck": [*faults.stuck, *sorted(history.stuck), *behind],
        "Resends beyond rule 3": checker.needless_resends(
            deliveries, source.undone, runs, faults.killed_runs
        ),
    }
    return Report(struck, figures, breaches)
