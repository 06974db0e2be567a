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


def _status(process: str) -> str | None:
    """None for this process, and for one of another machine: only its lease can tell."""
    machine, pid, *_ = [*process.split("-"), ""]
    if machine != _machine() or int(pid) == os.getpid():
        return None
    import psutil

    try:
        return str(psutil.Process(int(pid)).status())
    except psutil.NoSuchProcess:
        return "zombie"


def has_died(process: str) -> bool:
    return _status(process) == "zombie"


def is_alive_here(process: str) -> bool:
    """Whether it is another process of this machine, and neither dead nor frozen."""
    return _status(process) not in (None, "zombie", "stopped")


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
