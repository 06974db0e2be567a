"""A run's own process: how it is started, tied to the service, and ended with all that it started."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import wait
from typing import NoReturn

import psutil

from datastation.contracts.errors import DataStationError
from datastation.settings import Settings
from datastation.store.database import Store
from datastation.store.processes import this_process
from datastation.store.queue import NotQueued, claim_run

if sys.platform == "linux":
    _CONTEXT = multiprocessing.get_context("forkserver")
else:
    _CONTEXT = multiprocessing.get_context("spawn")

# Starting a process reads the exit status of the others, which can be read only once.
_STATUS_LOCK = threading.Lock()


def prepare() -> None:
    """Has the libraries loaded, once, before the first run needs them."""
    if sys.platform == "linux":
        from multiprocessing import forkserver

        _CONTEXT.set_forkserver_preload(["datastation.service.preload"])
        forkserver.ensure_running()


class Child:
    def __init__(self, settings: Settings, run_id: int) -> None:
        self._process = _CONTEXT.Process(target=_main, args=(settings, run_id), name=f"run {run_id}")
        with _STATUS_LOCK:
            self._process.start()
        assert self._process.pid is not None
        self._pid = self._process.pid
        self.name = f"{this_process().rpartition('-')[0]}-{self._pid}"  # as it signs its claim
        self.status: int | None = None

    def wait(self, seconds: float | None) -> bool:
        """True once it has ended."""
        return bool(wait([self._process.sentinel], seconds))

    def close(self) -> None:
        """Kills whatever is left of it."""
        _kill_group(self._pid)
        if not self.wait(0):
            self._process.kill()  # it may not have made its group yet
        self.wait(None)
        with _STATUS_LOCK:
            self._process.join()
            self.status = self._process.exitcode
            self._process.close()


def _kill_group(leader: int) -> None:
    with suppress(OSError, psutil.Error):
        if sys.platform == "win32":
            for process in (*psutil.Process(leader).children(recursive=True), psutil.Process(leader)):
                with suppress(psutil.Error):
                    process.kill()
        else:
            os.killpg(leader, signal.SIGKILL)


def _main(settings: Settings, run_id: int) -> NoReturn:
    _tie_to_service()
    gc.set_threshold(200_000)  # a short run makes many objects and little garbage
    from datastation.engine.execute import execute

    try:
        store = Store(settings)
        with suppress(NotQueued):
            if claim := claim_run(store, run_id):
                execute(claim, run_id, on_stuck=lambda: _kill_group(os.getpid()))
    except DataStationError as error:
        print(f"Run {run_id}: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)  # a request that a cancelled run abandoned must not keep the process alive


def _tie_to_service() -> None:
    """Ctrl-C is for the service, which lets runs finish. But no run outlives it."""
    service = multiprocessing.parent_process()
    assert service is not None
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGBREAK, signal.SIG_IGN)
    else:
        os.setsid()
    if sys.platform == "linux":
        import fcntl

        # The kernel kills the group as the service's pipe closes, even if a driver holds the GIL.
        fcntl.fcntl(service.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(service.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(service.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def follow() -> None:
        service.join()
        _kill_group(os.getpid())

    threading.Thread(target=follow, daemon=True).start()
