"""A real HTTP server on loopback that notes what it gets and answers as a test tells it to."""

import gzip
import io
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@dataclass
class Received:
    method: str
    path: str  # with its query, as sent
    headers: Message  # names match in any letter case
    body: bytes
    port: int  # the client's: one for each connection
    status: int | None = None  # None until answered, and for ever if dropped or hung

    @property
    def json(self):
        packed = self.headers["Content-Encoding"] == "gzip"
        return json.loads(gzip.decompress(self.body) if packed else self.body) if self.body else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.receiver.sockets.append(self.connection)
        with suppress(OSError):
            super().handle()

    def serve(self):
        receiver = self.server.receiver
        body = b"".join(piece for piece in self.pieces() if receiver.keep_bodies)
        request = Received(self.command, self.path, self.headers, body, self.client_address[1])
        receiver.requests.append(request)
        answer = receiver.respond(request)
        if answer == receiver.HANG:
            self.rfile.read(1)  # until either side hangs up
        if answer in (receiver.DROP, receiver.HANG):
            raise ConnectionAbortedError
        if isinstance(answer, Iterator):
            for piece in answer:
                self.wfile.write(piece)
            raise ConnectionAbortedError
        self.answer(request, *(answer if isinstance(answer, tuple) else (answer,)))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def pieces(self):
        left = int(self.headers["Content-Length"] or 0)
        while left:
            if not (piece := self.rfile.read(min(left, 1 << 20))):
                raise ConnectionAbortedError
            left -= len(piece)
            yield piece

    def answer(self, request, status, body=b"", headers=None):
        headers = dict(headers or {})
        if not isinstance(body, str | bytes):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        body = body.encode() if isinstance(body, str) else body
        request.status = status
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class Receiver:
    """Set `respond` to a function of the request. It returns one of:

    a status; `(status, body)` or `(status, body, headers)`, where a body other than text or bytes goes
    as JSON; `DROP` to close the connection; `HANG` never to answer; an iterator of raw bytes to write.
    """

    DROP = "drop"
    HANG = "hang"

    def __init__(self, tls=None):
        self.requests = []
        self.respond = lambda request: 200
        self.keep_bodies = True
        self.sockets = []
        self.port = 0
        self._tls = tls
        self._bind()
        self._listen()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def rows(self):
        """The JSON rows of the requests that were answered with 2xx."""
        bodies = [r.json for r in self.requests if r.body and r.status and 200 <= r.status < 300]
        return [row for body in bodies for row in (body if isinstance(body, list) else [body])]

    @contextmanager
    def down(self):
        """Refuses connections, and keeps the port from being taken meanwhile."""
        self.close()
        self._bind()
        try:
            yield
        finally:
            self._listen()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        while self.sockets:
            with suppress(OSError):
                socket.socket.shutdown(self.sockets.pop(), socket.SHUT_RDWR)

    def _bind(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler, bind_and_activate=False)
        self._server.receiver = self
        self._server.server_bind()
        self.port = self._server.server_port

    def _listen(self):
        self._server.server_activate()
        if self._tls:
            self._server.socket = self._tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()


@pytest.fixture
def start_receiver():
    """Starts further receivers, with TLS if given a server's `ssl.SSLContext`."""
    started = []

    def start(tls=None):
        started.append(Receiver(tls))
        return started[-1]

    yield start
    for receiver in started:
        receiver.close()


@pytest.fixture
def receiver(start_receiver):
    return start_receiver()


@pytest.fixture
def http_partner(receiver):
    def connection(token):
        return {"type": "http", "url": receiver.url, "auth": {"type": "bearer", "token": token}}

    receiver.respond = lambda request: (
        200 if request.headers["Authorization"] == "Bearer right-token" else 401
    )
    return SimpleNamespace(
        connection=connection("right-token"),
        wrong_credentials=connection("wrong-token"),
        step={"path": "/members", "format": {"type": "json"}},
        rows=receiver.rows,
        down=receiver.down,
    )


def parcel_of(rows=({"ID": "1"},), *, per_row=False, **changes):
    """What the engine would hand over for these rows of text, as JSON."""
    import polars as pl

    from datastation.contracts.connector import Parcel
    from datastation.rows.columns import Column

    body = json.dumps(rows[0] if per_row else rows).encode()
    parcel = Parcel(
        id="parcel-1",
        scope={"job": {"name": "members"}, **({"row": rows[0]} if per_row else {})},
        body=io.BytesIO(body),
        size=len(body),
        content_type="application/json",
        columns=[Column(name) for name in rows[0]],
        rows=[pl.DataFrame([row]) for row in rows],
        row_count=len(rows),
    )
    return replace(parcel, **changes)


@pytest.fixture
def open_http(context, receiver):
    """Opens the connector alone, on the receiver unless given a `url`. `post(parcel, **step)` sends."""
    from datastation_connectors.http import Http

    with ExitStack() as opened:

        def open_one(**options):
            connection = Http.connection_options.model_validate({"url": receiver.url, **options})
            http = opened.enter_context(Http(connection, context))
            http.post = lambda parcel=None, **step: http.send(
                Http.step_options(**step), parcel or parcel_of()
            )
            return http

        yield open_one
