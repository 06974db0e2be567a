"""`serve`, `pause` and `resume`."""

import logging
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from datastation.cli.common import open_store, who
from datastation.cli.logs import log_to_stderr
from datastation.cli.main import settle_in
from datastation.contracts.errors import Failure
from datastation.operations.apps import set_app_paused
from datastation.operations.scheduling import is_paused, set_paused
from datastation.settings import Settings
from datastation.store.database import Store

if TYPE_CHECKING:
    from datastation.service.service import Service
    from datastation.service.workers.worker import Worker

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.25


def serve(args: Namespace) -> int:
    with open_store() as store:
        serve_until_stopped(store)
    return 0


def serve_until_stopped(store: Store) -> None:
    """The first SIGTERM or Ctrl-C lets the runs under way end. A second ends them."""
    from datastation import api, web
    from datastation.service.service import Service

    log_to_stderr(store)
    settle_in()
    with stop_requests() as stops:
        service = Service(store)
        pages = _waking(web.create_app(store, service.health), service.wake)
        app = _beside(pages, api.create_app(store, service.wake), api.answers)
        server, address = _listen(app, store.settings, web.waitress_options(store.settings))
        # From here on, a database that goes away does not end the service.
        welcome = web.welcome(store, store.settings.web.public_url or address)
        with store.read() as db:
            paused = is_paused(store, db)
        with service:
            threading.Thread(target=server.run, name="web", daemon=True).start()
            print(f"DataStation is at {address}", flush=True)
            if welcome:
                print(f"Create the first admin at {welcome}", flush=True)
            if paused:
                log.warning("All schedules are paused. `datastation resume` lets them start runs again.")
            while not stops:
                time.sleep(LOOK_SECONDS)
            let_runs_end(service, stops)


def let_runs_end(running: "Service | Worker", stops: list[int]) -> None:
    if not running.drain(0):
        log.info("Waiting for the runs under way (%d). Stop again to end them now.", running.runs_under_way)
    while len(stops) <= 1 and not running.drain(LOOK_SECONDS):
        pass


@contextmanager
def stop_requests() -> Iterator[list[int]]:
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


def _beside(pages: WSGIApplication, api: WSGIApplication, is_api: Callable[[str], bool]) -> WSGIApplication:
    """They are two apps, so that no cookie can count for the API."""
    return lambda environ, start: (api if is_api(environ["PATH_INFO"]) else pages)(environ, start)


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


def _switch(app: str | None, *, paused: bool) -> bool:
    with open_store() as store:
        if app is None:
            return set_paused(store, who(), paused=paused)
        return set_app_paused(store, who(), app, paused=paused)


def pause(args: Namespace) -> int:
    changed = _switch(args.app, paused=True)
    scope, flag = (" of this app", " --app") if args.app else ("", "")
    done = f"Paused: no schedule{scope} starts a run until `datastation resume{flag}`."
    print(done if changed else "Already paused.")
    return 0


def resume(args: Namespace) -> int:
    changed = _switch(args.app, paused=False)
    print("Resumed: each job runs at its next time." if changed else "It was not paused.")
    return 0
