"""`serve`, `pause` and `resume`."""

import logging
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from datastation.cli.common import open_store, tell, who
from datastation.contracts.errors import Failure
from datastation.operations.scheduling import is_paused, set_paused
from datastation.settings import Settings
from datastation.store.database import Store

_LOOK_SECONDS = 0.25


def serve(args: Namespace) -> int:
    with open_store() as store:
        serve_until_stopped(store)
    return 0


def serve_until_stopped(store: Store) -> None:
    """The first SIGTERM or Ctrl-C lets the runs under way end. A second ends them."""
    from datastation import web
    from datastation.service.service import Service

    _log_to_stderr()
    with _stop_requests() as stops:
        service = Service(store)
        app = _waking(web.create_app(store, service.health), service.wake)
        server, address = _listen(app, store.settings, web.waitress_options(store.settings))
        with service:
            threading.Thread(target=server.run, name="web", daemon=True).start()
            print(f"DataStation is at {address}", flush=True)
            if welcome := web.welcome(store, store.settings.web.public_url or address):
                print(f"Create the first admin at {welcome}", flush=True)
            with store.read() as db:
                if is_paused(store, db):
                    tell("All schedules are paused. `datastation resume` lets them start runs again.")
            while not stops:
                time.sleep(_LOOK_SECONDS)
            if not service.drain(0):
                tell(
                    f"Waiting for the runs under way ({service.runs_under_way}). Stop again to end them now."
                )
            while len(stops) == 1 and not service.drain(_LOOK_SECONDS):
                pass


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("datastation").setLevel(logging.INFO)  # ours alone: httpx would log whole URLs


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    numbers = [signal.SIGTERM, signal.SIGINT]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    received: list[int] = []
    before = {number: signal.signal(number, lambda got, _: received.append(got)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _waking(app: WSGIApplication, wake: Callable[[], None]) -> WSGIApplication:
    """So that Run Job Now starts at once, and not at the runner's next look."""

    def waking(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = app(environ, start_response)
        if environ["REQUEST_METHOD"] == "POST":
            wake()
        return response

    return waking


def _listen(app: WSGIApplication, settings: Settings, options: dict[str, Any]) -> tuple[Any, str]:
    from waitress.server import create_server

    listen = settings.web.listen
    try:
        server: Any = create_server(app, listen=listen, **options)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not a host and port of this machine"
        raise Failure(
            f"DataStation cannot listen on {listen}: {cause}. Stop the program that uses this address, "
            "which may be another `datastation serve`, or set listen under [web] in config.toml."
        ) from error
    host = listen.rpartition(":")[0]
    # A name with several addresses gets a server of another kind.
    port = server.effective_listen[0][1] if hasattr(server, "effective_listen") else server.effective_port
    return server, f"http://{'localhost' if host in ('', '*', '0.0.0.0', '[::]') else host}:{port}"


def pause(args: Namespace) -> int:
    with open_store() as store:
        changed = set_paused(store, who(), paused=True)
    print("Paused: no schedule starts a run until `datastation resume`." if changed else "Already paused.")
    return 0


def resume(args: Namespace) -> int:
    with open_store() as store:
        changed = set_paused(store, who(), paused=False)
    print("Resumed: each job runs at its next time." if changed else "It was not paused.")
    return 0
