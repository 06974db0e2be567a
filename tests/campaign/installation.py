"""Two services and two workers, each with its own home, on a private PostgreSQL and Redis."""

import mmap
import os
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from datastation.store.vault import KEY_VARIABLE, new_key
from tests.support.postgres_fixtures import Postgres, run_sql
from tests.support.redis_fixtures import Redis
from tests.support.station_fixtures import SOURCES, Station
from tests.support.system import free_port, missing

LEASE_SECONDS = 3
REQUEST_ROWS, FILE_ROWS = 2, 20
PLACES = {"contacts": ["http-1"], "exports": ["sftp-1"], "both": ["http-2", "sftp-2"]}  # of each job


class Clock:
    """What the campaign's own PostgreSQL, services and workers take for the time. The machine's is left alone."""

    def __init__(self, folder):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
        self._text, self._binary, self._offset = folder / "clock.txt", folder / "clock", 0
        self._binary.write_bytes(bytes(8))
        with self._binary.open("r+b") as file:
            self._shared = mmap.mmap(file.fileno(), 0)
        self.step(0)
        self.for_postgres = {
            "LD_PRELOAD": str(library or missing("libfaketime is not installed")),
            "FAKETIME_TIMESTAMP_FILE": str(self._text),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_DISABLE_SHM": "1",
        }
        # Under libfaketime 0.9.10 Python's time.sleep fails, so patches/ shifts time.time instead.
        self.for_python = {"CAMPAIGN_CLOCK": str(self._binary)}

    def step(self, seconds):
        self._offset += seconds
        self._shared[:] = struct.pack("d", self._offset)
        draft = self._text.with_suffix(".new")
        draft.write_text(f"{self._offset:+d}\n")
        draft.chmod(0o644)
        draft.replace(self._text)


class Database(Postgres):
    def __init__(self, folder, clock):
        super().__init__(folder)
        self._environment = os.environ | clock.for_postgres

    def start(self):
        self._control("start", "--log=log", env=self._environment)

    def stop(self, mode="fast"):
        self._control("stop", f"--mode={mode}")

    def _control(self, *arguments, **options):
        command = [self.programs / "pg_ctl", "-D", "data", "--wait", *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.account, check=True, capture_output=True, **options
        )

    def rows(self, sql):
        """None while it is down."""
        with suppress(psycopg.OperationalError):
            return run_sql(self.url("postgres"), sql)
        return None


class Machine:
    """One `datastation serve` or `worker`."""

    def __init__(self, station, arguments, environment):
        self.station, self._arguments, self._environment = station, arguments, environment
        self.name, self.log = station.home.name, []
        self.lock = threading.Lock()  # held by the fault that has it down

    def start(self):
        self.process = self.station.start(*self._arguments, env=self._environment, stderr=subprocess.STDOUT)
        self._up = threading.Event()
        threading.Thread(target=self._read, args=(self.process, self._up), daemon=True).start()

    def _read(self, process, up):
        with process.stdout:
            for line in process.stdout:
                self.log.append(line)
                if line.startswith(("DataStation is at", "This worker serves")):
                    up.set()
        up.set()

    def wait_until_up(self):
        assert self._up.wait(120) and self.process.poll() is None, "".join(self.log[-30:])

    def kill(self):
        assert self.process.poll() is None, f"{self.name} ended by itself:\n{''.join(self.log[-30:])}"
        self.process.kill()
        self.process.wait()


def family(process):
    """It and all that it started, parents first."""
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


class Installation:
    def __init__(self, folder, cleanup, source, api, drop, sabotage):
        self.api, self.drop = api, drop
        self.clock = Clock(folder)
        (folder / "postgres").mkdir()
        self.database = Database(folder / "postgres", self.clock)
        self.database.create()
        self.database.start()
        cleanup.callback(self.database.stop)
        self.redis = cleanup.enter_context(Redis(folder).running())
        environment = self.clock.for_python | {
            KEY_VARIABLE: new_key().decode(),
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent / "patches"), *SOURCES]),
            "CAMPAIGN_SABOTAGE": "yes" if sabotage else "",
        }

        def machine(name, *arguments):
            station = Station(folder / name, self.database.url("postgres"))
            station.configure(
                broker=self.redis.url,
                lease=f"{LEASE_SECONDS}s",
                file_roots=[str(source.path.parent)],
                web={"listen": f"127.0.0.1:{free_port()}"},
            )
            cleanup.callback(station.close)
            return Machine(station, arguments, environment)

        serving = ("worker", "--concurrency", "2", "--queue", "default", "partners")
        self.services = [machine(f"service-{number}", "serve") for number in (1, 2)]
        self.workers = [machine(f"worker-{number}", *serving) for number in (1, 2)]
        self.machines = [*self.services, *self.workers]
        self._environment = environment
        self._define(source, folder / "jobs.toml")
        for each in self.machines:
            each.start()
        for each in self.machines:
            each.wait_until_up()

    def command(self, *arguments):
        process = self.services[0].station.start(*arguments, env=self._environment)
        errors = process.communicate()[1]
        assert process.returncode == 0, errors

    def _define(self, source, path):
        import tomlkit

        connections = {
            "db": {"type": "sql", "url": f"sqlite:///{source.path}"},
            "http": self.api.connection,
            "sftp": self.drop.connection,
        }
        jobs = {
            name: {
                "source": {"connection": "db", "query": "select * from members"},
                "delta": {"keys": ["ID"]},
                "schedule": "*/2 * * * * ?",
                "queue": "partners" if name == "exports" else "default",
                "keep_history": 500,
                "steps": [_step(place) for place in places],
            }
            for name, places in PLACES.items()
        }
        path.write_text(tomlkit.dumps({"connections": connections, "jobs": jobs}))
        self.command("apply", str(path))

    def runs_under_way(self, worker):
        """The process of each, by the run's id."""
        held = "select r.id, holder from runs r join jobs j on j.id = job_id where status = 'running'"
        by_pid = {process.pid: process for process in family(worker.process)}
        pids = {run["id"]: int(run["holder"].split("-")[1]) for run in self.database.rows(held) or ()}
        return {run_id: by_pid[pid] for run_id, pid in pids.items() if pid in by_pid}


def _step(place):
    kind = place.split("-")[0]
    path, rows = {
        "http": (f"/{place}?run={{{{ run.id }}}}", REQUEST_ROWS),
        "sftp": (f"{place}_{{{{ run.id }}}}_{{{{ file.sequence }}}}.json", FILE_ROWS),
    }[kind]
    return {
        "name": place,
        "connection": kind,
        "path": path,
        "when": "always",
        "fields": {name: name for name in ("ID", "Value", "Note", "_change")},
        "removals": {},
        "format": {"type": "json", "batch_rows": rows},
    }
