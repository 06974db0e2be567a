"""How long Outbound Data and the pages under Manage take in a large installation.

python benchmarks/job_list.py [--jobs 1000] [--runs 200000]
"""

import random
import statistics
import tempfile
import time
from argparse import ArgumentParser
from contextlib import closing
from datetime import date, timedelta
from itertools import islice
from pathlib import Path

from sqlalchemy import event

from datastation.engine.results import StepResult
from datastation.operations import users
from datastation.operations.editing import editing
from datastation.settings import load_settings
from datastation.store.database import Store
from datastation.store.tables import runs
from datastation.web import create_app

PASSWORD = "for the benchmark"
DAYS = 200
REPEATS = 7


def add_jobs(store, count):
    """Nearly every one has a crontab of its own."""
    with editing(store, "benchmark") as edit:
        edit.save_connection("db", {"type": "sql", "url": "sqlite:///source.db"})
        edit.save_connection("out", {"type": "folder", "path": "out"})
        fields = {f"field{number}": f"Column{number}" for number in range(16)}
        steps = [
            {"name": name, "connection": "out", "path": f"{name}.csv", "fields": fields} for name in "ab"
        ]
        for number in range(count):
            job = {
                "app": f"App {number % 3}",
                "schedule": f"0 {number % 60} {number // 60 % 24} ? * MON-FRI",
                "source": {"connection": "db", "query": "select * from members"},
                "steps": steps,
            }
            edit.save_job(f"job-{number}", job)


def add_runs(store, count, jobs):
    chance, start = random.Random(1), time.time() - DAYS * 86400
    steps = [StepResult(name, "succeeded", sent=40).as_dict() for name in "ab"]

    def run(number):
        due = start + number * DAYS * 86400 / count
        status = chance.choices(["succeeded", "partial", "failed"], [96, 2, 2])[0]
        times = {"due": due, "started": due, "ended": due + 2}
        return {"job_id": number % jobs + 1, "status": status, "request": {"mode": "send"}, **times}

    made = map(run, range(count))
    while batch := list(islice(made, 5000)):
        with store.write() as db:
            db.execute(runs.insert().values(trigger="schedule", steps=steps, followed=2), batch)


def pages():
    month = f"from={date.today() - timedelta(150)}&to={date.today() - timedelta(120)}"
    return {
        "Outbound Data": "/",
        "App Filter": "/?app=App+1",
        "Search": "/?q=job-7",
        "Sorted by next run": "/?sort=next",
        "Filtered by schedule": "/?f_schedule=06:",
        "History by status": "/?status=succeeded",
        "History by status, app and dates": f"/?status=failed&app=App+1&{month}",
        "History, last page": "/?runs_page=999999",
        "Audit Trail, searched": "/audit?q=job-7",
        "Users": "/users",
        "Settings": "/settings",
    }


def measure(store):
    users.add(store, "benchmark", "admin", "admin", PASSWORD)
    app = create_app(store, lambda: None)
    app.config["WTF_CSRF_ENABLED"] = False
    client, statements = app.test_client(), []
    client.post("/login", data={"username": "admin", "password": PASSWORD})
    event.listen(store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    def timed(url):
        statements.clear()
        wall, cpu = time.perf_counter(), time.process_time()
        assert client.get(url).status_code == 200
        return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000

    print("| Page | Median ms | CPU ms | Queries |\n|---|--:|--:|--:|")
    for title, url in pages().items():
        wall, cpu = map(statistics.median, zip(*(timed(url) for _ in range(REPEATS)), strict=True))
        print(
            f"| {title} | {wall:.0f} | {cpu:.0f} | {sum(each.startswith('SELECT') for each in statements)} |"
        )


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=200_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, closing(Store(load_settings(Path(home)))) as store:
        add_jobs(store, args.jobs)
        add_runs(store, args.runs, args.jobs)
        measure(store)


if __name__ == "__main__":
    main()
