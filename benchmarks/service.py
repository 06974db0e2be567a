"""The service's figures: how soon a due run starts, what it uses when idle, and whether it grows.

python benchmarks/service.py --drt PATH/TO/drt
"""

import argparse
import json
import os
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
from sqlalchemy import func, select

from datastation.operations.editing import editing
from datastation.operations.history import history
from datastation.operations.lookup import job_named
from datastation.operations.scheduling import set_paused
from datastation.settings import load_settings
from datastation.store.database import Store
from datastation.store.queue import ACTIVE, SCHEDULED, RunRequest, enqueue
from datastation.store.schedule_tables import timetable
from datastation.store.tables import runs

ROWS = 200
QUERY = "select * from members"
WARM_UP_SECONDS = 3


class Sink(BaseHTTPRequestHandler):
    rows = 0

    def do_POST(self):
        Sink.rows += len(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def job(**options):
    step = {
        "name": "crm",
        "connection": "crm",
        "path": "/contacts",
        "format": {"type": "json", "batch_rows": 1000},
    }
    return {"source": {"connection": "db", "query": QUERY}, "steps": [step], **options}


def save(store, jobs):
    with editing(store, "benchmark") as edit:
        for name, document in jobs.items():
            edit.save_job(name, document)


def count(store, table, *conditions):
    with store.read() as db:
        return db.scalar(select(func.count()).select_from(table).where(*conditions))


def wait_until(condition):
    while not condition():
        time.sleep(0.1)


def wait_for_runs(store):
    wait_until(lambda: not count(store, runs, runs.c.status.in_(ACTIVE)))


def finished_runs(store):
    """Stops the schedules first."""
    set_paused(store, "benchmark", paused=True)
    wait_for_runs(store)
    done = history(store)
    assert {run.status for run in done} == {"succeeded"}, {run.error for run in done}
    return done


def make_source(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("create table members (ID, Name, Email, Joined)")
        rows = [
            (number, f"Member {number}", f"m{number}@example.org", "2020-01-31") for number in range(ROWS)
        ]
        db.executemany("insert into members values (?, ?, ?, ?)", rows)


@contextmanager
def served(url):
    """A new installation, and the process of its `datastation serve`."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            (home / "config.toml").write_text(
                f'timezone = "UTC"\nweb.listen = "127.0.0.1:{probe.getsockname()[1]}"'
            )
        with closing(Store(load_settings(home))) as store:
            make_source(home / "files" / "source.db")
            with editing(store, "benchmark") as edit:
                edit.save_connection("db", {"type": "sql", "url": "sqlite:///source.db"})
                edit.save_connection("crm", {"type": "http", "url": url})
            with psutil.Popen(
                [sys.executable, "-m", "datastation", "serve"],
                env=os.environ | {"DATASTATION_HOME": folder},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            ) as service:
                try:
                    assert service.stdout.readline(), "datastation serve did not start"
                    time.sleep(WARM_UP_SECONDS)
                    yield store, service
                finally:
                    service.terminate()


def family(service):
    return [service, *service.children()]


def cpu_seconds(service):
    return sum(sum(process.cpu_times()[:2]) for process in family(service))


def many_jobs(url, jobs, seconds):
    with served(url) as (store, service):
        save(store, {f"job {n}": job(schedule=f"{n % 60} {n // 60 % 60} 3 29 2 ?") for n in range(jobs)})
        wait_until(lambda: count(store, timetable) == jobs)
        before = cpu_seconds(service)
        time.sleep(seconds / 2)
        idle = (cpu_seconds(service) - before) / (seconds / 2)
        yield f"Idle with {jobs:,} scheduled jobs", f"{idle:.1%} of a core", "under 2%"

        # Runs that fell due during the save do not count.
        save(store, {f"job {n}": job(schedule=half_hourly(n)) for n in range(jobs)})
        start = time.time() + 2 * WARM_UP_SECONDS
        time.sleep(2 * WARM_UP_SECONDS + seconds)
        delays = [run.started - run.due for run in finished_runs(store) if run.due >= start]
        p99 = statistics.quantiles(delays, n=100, method="inclusive")[-1]
        yield f"From due to started, p99 of {len(delays)} runs", f"{p99:.2f} s", "1 s"


def half_hourly(number):
    minute, second = divmod(number * 7 % 1800, 60)  # 7 and 1,800 share no factor, so the spread is even
    return f"{second} {minute}/30 * * * ?"


def small_job(url, drt, times):
    with served(url) as (store, _):
        save(store, {"small": job(schedule="* * * * * ?")})
        wait_until(lambda: count(store, runs) > times)
        ours = statistics.median(run.ended - run.due for run in finished_runs(store))
    yield f"{ROWS} rows to HTTP, from due to ended, median", f"{ours:.3f} s", ""
    if drt:
        theirs = statistics.median(drt_seconds(drt, url, times))
        yield "The same with `drt run`, median", f"{theirs:.3f} s, {theirs / ours:.1f}× as long", "3×"


def drt_seconds(drt, url, times):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        make_source(home / "source.db")
        destination = {
            "type": "rest_api",
            "url": f"{url}/contacts",
            "body_mode": "batch",
            "batch_template": "{{ rows | tojson_safe }}",
        }
        sync = {"batch_size": 1000, "rate_limit": {"requests_per_second": 0}}
        files = {
            ".drt/profiles.yml": {"default": {"type": "sqlite", "database": str(home / "source.db")}},
            "drt_project.yml": {"name": "benchmark"},
            "syncs/small.yml": {"name": "small", "model": QUERY, "destination": destination, "sync": sync},
        }
        for name, document in files.items():
            (home / name).parent.mkdir(exist_ok=True)
            (home / name).write_text(json.dumps(document))  # JSON is YAML
        env = os.environ | {"HOME": folder, "DO_NOT_TRACK": "1"}
        for _ in range(times):
            received, start = Sink.rows, time.perf_counter()
            subprocess.run([drt, "run"], cwd=home, env=env, check=True, capture_output=True)
            yield time.perf_counter() - start
            assert Sink.rows - received == ROWS


def many_runs(url, total):
    names = [f"job {number}" for number in range(4)]
    with served(url) as (store, service):
        save(store, dict.fromkeys(names, job(keep_history=5, delta={"keys": ["ID"]})))
        sizes = []
        for _ in range(10):
            with closing(sqlite3.connect(store.settings.home / "files" / "source.db")) as source, source:
                source.execute("update members set Name = hex(randomblob(8))")
            with store.write() as db:  # as the scheduler would, but without waiting for the clock
                for number in range(total // 10):
                    job_id = job_named(db, names[number % len(names)]).id
                    enqueue(store, db, job_id, RunRequest(), trigger=SCHEDULED)
            wait_for_runs(store)
            with store.read() as db:
                pages = [db.exec_driver_sql(f"PRAGMA page_{what}").scalar() for what in ("count", "size")]
            sizes.append((sum(each.memory_info().rss for each in family(service)), pages[0] * pages[1]))
        finished_runs(store)
    for what, first, last in zip(("Memory", "Database"), sizes[0], sizes[-1], strict=True):
        yield (
            f"{what} after {total // 10:,} and {total:,} runs",
            f"{first / 1e6:.2f}, {last / 1e6:.2f} MB",
            "flat",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=30, help="for which due runs are timed")
    parser.add_argument("--drt", type=Path, help="the drt program, to compare with")
    args = parser.parse_args()
    sink = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{sink.server_port}"
    print("| Figure | Measured | Aim |\n|---|---|---|")
    drt = args.drt and args.drt.absolute()
    for figures in (
        small_job(url, drt, 7),
        many_jobs(url, args.jobs, args.seconds),
        many_runs(url, args.runs),
    ):
        for figure in figures:
            print(f"| {' | '.join(figure)} |", flush=True)


if __name__ == "__main__":
    main()
