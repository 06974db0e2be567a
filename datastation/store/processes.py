"""Names this process, and tells whether another on this machine has died."""

import hashlib
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path


@cache
def _machine() -> str:
    # Containers may share a host name without seeing each other's processes.
    namespace = os.path.realpath("/proc/self/ns/pid").rsplit("/", 1)[-1]
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:12]


def this_process() -> str:
    return f"{_machine()}-{os.getpid()}"


def has_died(process: str) -> bool:
    """False for a process of another machine: only its lease can tell."""
    machine, pid, *_ = [*process.split("-"), ""]
    if machine != _machine() or int(pid) == os.getpid():
        return False
    import psutil

    try:
        return bool(psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def sweep_scratch(home: Path) -> None:
    """Removes the members' data that killed processes left behind."""
    for folder in (home / "spool").iterdir():
        if has_died(folder.name):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    sweep_scratch(home)
    with tempfile.TemporaryDirectory(
        prefix=f"{this_process()}-", dir=home / "spool", ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder)
