"""One connection to one origin, through httpx. Imported when the first request is made."""

import logging
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode
from urllib.request import getproxies, proxy_bypass

import httpx

from datastation.contracts.context import Context
from datastation.contracts.errors import Failure, Stopped, Transient
from datastation.contracts.secrets import redact
from datastation_connectors.http import urls
from datastation_connectors.http.messages import Reply, Request
from datastation_connectors.http.transport import Route

_LONGEST_CONNECT = 30.0
_LOOK_EVERY = 0.1
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")

logging.getLogger("httpcore").setLevel(logging.WARNING)  # below that it logs replies' cookies


class Line:
    """Used by one thread at a time, so that it knows which socket to cut when time is up.

    It drives httpx's transport directly: `httpx.Client` would log each URL with its query.
    """

    def __init__(
        self,
        origin: urls.Origin,
        route: Route,
        tls: ssl.SSLContext | None,
        context: Context,
        largest_reply: int,
    ) -> None:
        self._context = context
        self._largest_reply = largest_reply
        self._socket: socket.socket | None = None
        self._watching = threading.Lock()
        self._watcher_runs = False
        self._exchanging: tuple[float, threading.Event] | None = None  # its deadline, and whether it was cut
        try:
            proxy = _proxy(origin, route)
            # Loading the trusted certificates is slow, and http:// needs none.
            self._transport = httpx.HTTPTransport(tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), proxy=proxy)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise Failure(
                "The proxy cannot be used. Name one such as http://proxy.example.org:3128 "
                "on the connection, or in HTTPS_PROXY and HTTP_PROXY."
            ) from None
        self._way = f" through the proxy {urls.shown(str(proxy.url))}" if proxy else ""

    def exchange(self, request: Request, deadline: float) -> Reply:
        try:
            with self._watched(deadline) as cut:
                reply = self._exchange(request, deadline)
                if cut.is_set():  # a reply without a stated length seems to end where it was cut
                    raise httpx.ReadTimeout("")
                return reply
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
            raise Failure(  # the library's words would quote the value
                f"{request} cannot be sent: its address or a header holds a line break or another "
                "character that is not allowed there, or is too long."
            ) from None
        except (httpx.RequestError, ssl.SSLError) as error:
            self._context.check()
            raise self._explained(error, request, late=time.monotonic() >= deadline) from error

    def close(self) -> None:
        self._transport.close()

    def _exchange(self, request: Request, deadline: float) -> Reply:
        left = max(deadline - time.monotonic(), 0.001)
        timeout = {"connect": min(left, _LONGEST_CONNECT), "read": left, "write": left}
        outgoing = httpx.Request(
            request.method,
            _url(request),
            headers=_headers(request),
            content=request.body.chunks() if request.body else None,
            extensions={"timeout": timeout, "trace": self._note_socket},
        )
        with closing(self._transport.handle_request(outgoing)) as response:
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > self._largest_reply:
                    raise Failure(
                        f"{request} answered with more than {self._largest_reply >> 20} MB, "
                        "which is more than is read. Use smaller batches.",
                        may_have_arrived=True,
                    )
        status, headers = response.status_code, response.headers
        cookies = [cookie.partition(";")[0].strip() for cookie in headers.get_list("Set-Cookie")]
        return Reply(request, status, httpx.codes.get_reason_phrase(status), headers, cookies, bytes(content))

    def _note_socket(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")

    @contextmanager
    def _watched(self, deadline: float) -> Iterator[threading.Event]:
        """httpx times each read alone, so a trickle would never end and a cancel would go unseen."""
        cut = threading.Event()
        with self._watching:
            self._exchanging = deadline, cut
            if not self._watcher_runs:
                self._watcher_runs = True
                threading.Thread(target=self._watch, daemon=True).start()
        try:
            yield cut
        finally:
            with self._watching:
                self._exchanging = None

    def _watch(self) -> None:
        """One thread serves a run of exchanges, as starting one for each would cost a tenth of a quick one."""
        while True:
            time.sleep(_LOOK_EVERY)
            with self._watching:
                if self._exchanging is None:
                    self._watcher_runs = False
                    return
                deadline, cut = self._exchanging
                if self._socket and self._must_end(deadline):
                    cut.set()
                    with suppress(OSError):  # beneath TLS, whose state belongs to the other thread
                        socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _must_end(self, deadline: float) -> bool:
        try:
            self._context.check()
        except Stopped:
            return True
        return time.monotonic() >= deadline

    def _explained(self, error: Exception, request: Request, *, late: bool) -> Failure:
        said = redact(str(error)).rstrip(".") or "no answer"
        cause = _tls_cause(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Failure(
                f"{request} was not sent: the server's certificate is not trusted ({cause.verify_message}). "
                "Check the address; if the server uses a private authority, enter that one's certificate."
            )
        connecting = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        if cause and (connecting or "CERTIFICATE" in str(cause) or "UNKNOWN_CA" in str(cause)):
            return Failure(
                f"{request} was not sent: no secure connection could be agreed ({cause.reason}). "
                "Check that the server speaks https on that port, and whether it wants a client certificate."
            )
        if isinstance(error, httpx.ProxyError) and said.startswith("4") and said[:3] not in ("408", "429"):
            return Failure(f"{request} was refused{self._way}: {said}. Check the proxy's user and password.")
        if connecting:
            return Transient(
                f"{request} could not connect{self._way}: {said}. Check the address and the server."
            )
        if late or isinstance(error, httpx.TimeoutException):
            return Transient(
                f"{request} timed out after {request.timeout:g} s. Use smaller batches or a longer timeout.",
                may_have_arrived=True,
            )
        return Transient(f"{request} got no whole reply{self._way}: {said}.", may_have_arrived=True)


def _tls_cause(error: BaseException | None) -> ssl.SSLError | None:
    """The TLS fault behind an error, unless it only says that the other side hung up."""
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    hung_up = isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLSyscallError)
    return error if isinstance(error, ssl.SSLError) and not hung_up else None


def _url(request: Request) -> httpx.URL:
    url = httpx.URL(request.url)
    added = {name: value for name, value in request.query.items() if name not in url.params}
    if not added:
        return url
    # The URL's own query stays byte for byte: it may be signed.
    return url.copy_with(
        query=b"&".join(filter(None, (url.query, urlencode(added, quote_via=quote).encode())))
    )


def _headers(request: Request) -> list[tuple[bytes, bytes]]:
    body = request.body
    pairs = [
        *{"User-Agent": _user_agent(), "Accept": "*/*", "Accept-Encoding": "gzip"}.items(),
        *({"Content-Type": body.content_type}.items() if body else ()),
        *request.headers.items(),
        *({**body.headers, "Content-Length": str(body.size)}.items() if body else ()),
    ]
    return list({name.lower(): (name.encode(), value.strip().encode()) for name, value in pairs}.values())


@cache
def _user_agent() -> str:
    return f"DataStation/{version('datastation')}"


def _proxy(origin: urls.Origin, route: Route) -> httpx.Proxy | None:
    if route.proxy:
        return httpx.Proxy(route.proxy, auth=route.proxy_credentials)
    scheme, host, _ = origin
    named = getproxies().get(scheme)
    if not named or host in _THIS_MACHINE or proxy_bypass(host):
        return None
    return httpx.Proxy(named if "://" in named else f"http://{named}")


def tls_context(route: Route, context: Context) -> ssl.SSLContext:
    try:
        tls = httpx.create_ssl_context()
        if route.ca_certificate:
            tls.load_verify_locations(cadata=route.ca_certificate)
    except (OSError, ValueError, TypeError) as error:
        raise Failure(
            f"The trusted certificates of connection '{context.name}' cannot be read. Its authority's "
            "certificate, or the file in SSL_CERT_FILE, must be PEM text: -----BEGIN CERTIFICATE-----."
        ) from error
    if route.client_certificate:
        # OpenSSL takes a key only from a file.
        with tempfile.TemporaryDirectory(dir=context.scratch) as folder:
            chain = Path(folder, "client.pem")
            chain.write_bytes(f"{route.client_certificate}\n{route.client_key}\n".encode())
            try:
                tls.load_cert_chain(chain, password=route.client_key_password or "")
            except (ssl.SSLError, ValueError) as error:
                raise Failure(
                    f"The client certificate of connection '{context.name}' cannot be used. Check that it "
                    "and its key are PEM text and belong together, and the key's password."
                ) from error
    return tls
