"""What one small delta run asks of PostgreSQL as the store, for working out a large installation's load.

python benchmarks/database_load.py
"""

import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median

from harness.postgres import private_server
from sqlalchemy import event, func, select

from datastation.demo.receiver import Receiver
from datastation.operations.documents import apply
from datastation.operations.runs import run_now
from datastation.settings import load_settings
from datastation.store.database import Store

RUNS, ROWS = 50, 200


def watch(engine):
    tally = Counter()

    def before(*_):
        tally["statements"] += 1
        tally["ms in statements"] -= time.perf_counter() * 1000

    def after(*_):
        tally["ms in statements"] += time.perf_counter() * 1000

    event.listen(engine, "before_cursor_execute", before)
    event.listen(engine, "after_cursor_execute", after)
    event.listen(engine, "commit", lambda _: tally.update(["commits"]))
    return tally


def define(store, url):
    connections = {"db": {"type": "sql", "url": "sqlite:///source.db"}, "crm": {"type": "http", "url": url}}
    source = {"connection": "db", "query": "select * from members"}
    job = {"source": source, "delta": {"keys": ["ID"]}, "steps": [{"name": "crm", "connection": "crm"}]}
    apply(store, {"connections": connections, "jobs": {"members": job}}, "benchmark")


def database_size(store):
    with store.read() as db:
        return db.scalar(select(func.pg_database_size(func.current_database())))


def main():
    with private_server() as server, tempfile.TemporaryDirectory() as home, Receiver(keep=False) as crm:
        Path(home, "config.toml").write_text(f'database = "{server}"\ntimezone = "UTC"')
        with (
            closing(Store(load_settings(Path(home)))) as store,
            closing(sqlite3.connect(Path(home, "files", "source.db"), isolation_level=None)) as source,
        ):
            source.execute("create table members (ID, Name)")
            source.executemany("insert into members values (?, 'Member')", [[n] for n in range(ROWS)])
            define(store, crm.url)
            run_now(store, "members", "benchmark")
            tally, runs, size = watch(store.engine), [], database_size(store)
            for _ in range(RUNS):
                source.execute("update members set Name = hex(randomblob(8)) where ID % 20 = 0")
                tally.clear()
                assert run_now(store, "members", "benchmark").status == "succeeded"
                runs.append(tally.copy())
            grown = (database_size(store) - size) / RUNS
    print("| For each run | Median |\n|---|--:|")
    for name in ("statements", "commits", "ms in statements"):
        print(f"| {name} | {median(run[name] for run in runs):.0f} |")
    print(f"| kB stored, before any vacuum | {grown / 1000:.0f} |")


if __name__ == "__main__":
    main()
