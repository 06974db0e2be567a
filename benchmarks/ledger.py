"""What the ledger costs on PostgreSQL (on loopback, without fsync), and whether it ages.

python benchmarks/ledger.py [--rows 500000] [--runs 1000] [--aging-rows 10000]
"""

import json
import sqlite3
import statistics
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import closing, contextmanager
from pathlib import Path

from harness.measuring import BenchmarkError, Contender, progress
from harness.outputs import empty
from harness.postgres import MEMBERS, Database, members_database, private_server
from harness.report import Target, print_tables, within
from sqlalchemy import func, select

from datastation.ledger.ledger import Ledger
from datastation.ledger.segments import packed
from datastation.operations import documents
from datastation.operations.runs import run_now
from datastation.settings import load_settings
from datastation.store.database import Store
from datastation.store.tables import ledgers, segments

REPEATS = 5
COMPARED = 10  # runs at each end, as one alone is noise


@contextmanager
def installation(source_url, database=None):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "config.toml").write_text(f"database = '{database}'" if database else "")
        connections = {"db": {"type": "sql", "url": source_url}, "out": {"type": "folder", "path": "out"}}
        job = {
            "source": {"connection": "db", "query": MEMBERS},
            "delta": {"keys": ["id"]},
            "steps": [{"name": "file", "connection": "out", "path": "{{ run.id }}.csv"}],
        }
        with closing(Store(load_settings(home))) as store:
            documents.apply(store, {"connections": connections, "jobs": {"members": job}}, "benchmark")
            (home / "files/out").mkdir()
            yield store


def require_sent(steps, expected):
    if steps[0]["sent"] != expected:
        raise BenchmarkError(f"{expected:,} rows were due, but: {steps[0]}")


def run_here(store, expected):
    """Returns its CPU seconds, without the program's start, which would hide a slower ledger."""
    empty(store.settings.home / "files/out")
    started = time.process_time()
    run = run_now(store, "members", "benchmark")
    seconds = time.process_time() - started
    require_sent(run.steps, expected)
    return seconds


def delta_run(name, store, rows):
    run_here(store, rows)
    return Contender(
        f"Delta run, ledger on {name}",
        [sys.executable, "-m", "datastation", "run", "members", "--json"],
        lambda printed: require_sent(json.loads(printed)["steps"], rows // 100),
        options={"env": {"DATASTATION_HOME": store.settings.home}},
    )


def both_stores(rows):
    with private_server() as server, members_database(server, rows) as source:
        Database(server).execute("create database store")
        with (
            installation(source.url) as on_sqlite,
            installation(source.url, f"{server.rpartition('/')[0]}/store") as on_postgresql,
        ):
            contenders = [delta_run("SQLite", on_sqlite, rows), delta_run("PostgreSQL", on_postgresql, rows)]
            for _ in range(REPEATS):
                source.edit()
                for contender in contenders:
                    contender.run()
    return contenders


def size_against_merged(store):
    with store.read() as db:
        stored, ledger_id = (
            db.scalar(select(func.sum(func.length(segments.c.data)))),
            db.scalar(select(ledgers.c.id)),
        )
    return stored / sum(len(packed(entries)) for entries in Ledger(store, ledger_id).parts())


def aging(rows, runs):
    """Each run finds another hundredth of the rows changed."""
    with (
        installation("sqlite:///source.db") as store,
        closing(sqlite3.connect(store.settings.home / "files/source.db")) as source,
    ):
        with source:
            source.execute("create table members (id integer primary key, balance integer)")
            source.executemany("insert into members values (?, 0)", zip(range(rows)))
        run_here(store, rows)
        times, sizes = [], []
        for number in range(runs):
            with source:
                edit = source.execute(
                    "update members set balance = balance + 1 where id % 100 = ?", [number % 100]
                )
            times.append(run_here(store, edit.rowcount))
            sizes.append(size_against_merged(store))
            if (number + 1) % 100 == 0:
                progress(f"Run {number + 1}: {times[-1]:.3f} s")
    early, late = statistics.median(times[:COMPARED]), statistics.median(times[-COMPARED:])
    after = f"{runs:,} delta runs on {rows:,} rows"
    return [
        Target(
            f"{after}: CPU time of the last {COMPARED} against the first {COMPARED}",
            f"{late / early:.2f}× ({late:.3f} s, {early:.3f} s)",
            "≤ 1.1×",
            late <= 1.1 * early,
        ),
        Target(
            f"{after}: largest size against the merged size", f"{max(sizes):.2f}×", "≤ 2×", max(sizes) <= 2
        ),
    ]


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000, help="a multiple of 100")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--aging-rows", type=int, default=10_000)
    args = parser.parse_args()
    on_sqlite, on_postgresql = contenders = both_stores(args.rows)
    print_tables(contenders, [within(on_postgresql, on_sqlite, 1.25), *aging(args.aging_rows, args.runs)])


if __name__ == "__main__":
    main()
