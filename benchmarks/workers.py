"""How many more runs four workers finish than one, on jobs that wait on their destination.

python benchmarks/workers.py
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

from harness.measuring import ENVIRONMENT
from harness.postgres import free_port, private_server
from service import ROWS, Sink, job, make_source, save, wait_for_runs, wait_until

from datastation.operations.editing import editing
from datastation.operations.history import get_run
from datastation.operations.runs import queue_run
from datastation.operations.workers import places_by_queue
from datastation.settings import load_settings
from datastation.store.database import Store


class SlowSink(Sink):
    seconds = 0.0

    def do_POST(self):
        time.sleep(self.seconds)
        super().do_POST()


@contextmanager
def running(command, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield
        finally:
            process.terminate()


def datastation(home, *arguments):
    environment = ENVIRONMENT | {"DATASTATION_HOME": str(home)}
    return running([sys.executable, "-m", "datastation", *arguments], env=environment)


def places(store):
    with store.read() as db:
        return places_by_queue(store, db)["default"]


def runs_a_minute(store, names):
    """From the first run's start to the last one's end."""
    before = Sink.rows
    ids = [queue_run(store, name, "benchmark") for name in names]
    wait_for_runs(store)
    done = [get_run(store, run_id) for run_id in ids]
    assert {run.status for run in done} == {"succeeded"}, {run.error for run in done}
    assert Sink.rows - before == ROWS * len(names)
    return 60 * len(done) / (max(run.ended for run in done) - min(run.started for run in done))


def measure(home, url, count):
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(load_settings(home))))
        make_source(home / "files" / "source.db")
        with editing(store, "benchmark") as edit:
            edit.save_connection("db", {"type": "sql", "url": "sqlite:///source.db"})
            edit.save_connection("crm", {"type": "http", "url": url})
        names = [f"job-{number}" for number in range(count)]
        save(store, {name: job() for name in names})
        stack.enter_context(datastation(home, "serve"))
        for more, workers in ((1, 1), (3, 4)):
            for _ in range(more):
                stack.enter_context(datastation(home, "worker", "--concurrency", "1"))
            wait_until(lambda workers=workers: places(store) == workers)
            runs_a_minute(store, names[:workers])  # until each has loaded its libraries
            yield workers, runs_a_minute(store, names)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--jobs", type=int, default=32, help="each runs once with one worker, and once with four"
    )
    parser.add_argument("--wait", type=float, default=2, help="seconds that the destination takes to answer")
    args = parser.parse_args()
    SlowSink.seconds = args.wait
    sink, port = ThreadingHTTPServer(("127.0.0.1", 0), SlowSink), free_port()
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with tempfile.TemporaryDirectory() as folder, private_server() as database, running(redis, cwd=folder):
        Path(folder, "config.toml").write_text(
            f'timezone = "UTC"\ndatabase = "{database}"\nbroker = "redis://127.0.0.1:{port}/0"\n'
            f'web.listen = "127.0.0.1:{free_port()}"\n'
        )
        rates = dict(measure(Path(folder), f"http://127.0.0.1:{sink.server_port}", args.jobs))
    print(
        f"{args.jobs} jobs of {ROWS} rows, a destination that takes {args.wait:g} s, {os.cpu_count()} cores.\n"
    )
    print("| Workers, one run at a time each | Runs a minute | Against one |\n|--:|--:|--:|")
    for workers, rate in rates.items():
        print(f"| {workers} | {rate:.1f} | {rate / rates[1]:.2f}× |")


if __name__ == "__main__":
    main()
