"""A small HTTP server that only this machine can reach."""

import socket
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl

import msgspec

_encode = msgspec.json.Encoder(decimal_format="number").encode


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    arguments: list[tuple[str, str]]
    headers: Message
    body: bytes

    def argument(self, name: str, default: str = "") -> str:
        """Whatever the letter case of its name."""
        return next((value for key, value in self.arguments if key.lower() == name.lower()), default)


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    content_type: str = "text/plain"
    headers: dict[str, str] = field(default_factory=dict)


def json_reply(value: Any, status: int = 200) -> Reply:
    return Reply(status, _encode(value), "application/json; charset=utf-8")


class LoopbackServer(ABC):
    """Serves inside a `with` block. Port 0 takes a free one, which is kept for the next block."""

    def __init__(self, port: int = 0) -> None:
        self.port = port

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @abstractmethod
    def answer(self, request: Request) -> Reply:
        """Raising `ConnectionError` hangs up without a reply."""

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for client in self._server.clients.copy():
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    def __init__(self, owner: LoopbackServer) -> None:
        self.owner = owner
        self.clients: set[socket.socket] = set()
        super().__init__(("127.0.0.1", owner.port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.clients.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.clients.discard(self.connection)

    def _serve(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        arguments = parse_qsl(query, keep_blank_values=True)
        reply = self.server.owner.answer(Request(self.command, path, arguments, self.headers, body))
        self.send_response(reply.status)
        headers = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps requests off the terminal."""
