"""A PostgreSQL server, and databases on it that hold the members table."""

import os
import secrets
import shutil
import socket
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from harness.environments import BENCHMARKS
from harness.measuring import BenchmarkError, call, progress

MEMBERS = "select * from members"


def program(name):
    """Debian keeps these off the PATH, or behind a Perl wrapper whose start would be timed."""
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if found := installed[-1] if installed else shutil.which(name):
        return found
    raise BenchmarkError(f"PostgreSQL's {name} is not installed.")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class Database:
    url: str
    rows: int = 0
    edits: int = 0

    def psql(self, *arguments):
        return [program("psql"), self.url, "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", *arguments]

    def execute(self, *statements):
        call(self.psql(*(f"--command={statement}" for statement in statements)))

    def copy_command(self, query, path):
        return self.psql(f"--command=\\copy ({query}) to '{path}' csv header")

    def edit(self):
        """Changes another hundredth of the rows. The vacuum lets the next edit reuse the room they leave."""
        self.edits += 1
        self.execute(f"update members set balance = balance + 1 where {self.edited}", "vacuum members")

    @property
    def edited(self):
        """The condition that finds the rows of the last edit."""
        return f"right(id, 2) = '{self.edits % 100:02}'"


@contextmanager
def members_database(server_url, rows):
    progress(f"Loading {rows:,} members")
    server, name = Database(server_url), f"datastation_bench_{secrets.token_hex(4)}"
    server.execute(f"create database {name}")
    try:
        database = Database(urlsplit(server_url)._replace(path=name).geturl(), rows)
        call(database.psql(f"--set=rows={rows}", f"--file={BENCHMARKS / 'members.sql'}"))
        yield database
    finally:
        server.execute(f"drop database {name} with (force)")


@contextmanager
def private_server():
    """Yields the URL of a new cluster on loopback."""
    account = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    password, port = secrets.token_hex(), free_port()
    # Not in the checkout, which that account may be unable to enter.
    with tempfile.TemporaryDirectory(prefix="datastation-bench-") as folder:

        def run(name, *arguments):
            call([program(name), "--pgdata=data", *arguments], cwd=folder, user=account)

        Path(folder, "password").write_text(password)
        if account:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, account)
        run("initdb", "-U", "bench", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--locale=C")
        settings = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off"
        run("pg_ctl", "start", "--log=log", f"--options={settings}")
        try:
            yield f"postgresql://bench:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=fast")
