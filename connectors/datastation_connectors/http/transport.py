"""An HTTP client for connectors: verified TLS, one deadline for a whole exchange, and only our errors."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from datastation.contracts.context import Context
from datastation.contracts.errors import Failure
from datastation_connectors.http import urls
from datastation_connectors.http.messages import Reply, Request

if TYPE_CHECKING:
    from ssl import SSLContext

    from datastation_connectors.http.line import Line

# httpx loads its own command line, with rich and click, unless that import fails. It costs 50 ms a run.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

LARGEST_REPLY = 64 << 20
_MOST_REDIRECTS = 5


@dataclass(frozen=True, repr=False)
class Route:
    """How servers are reached. Certificates and keys are PEM text."""

    ca_certificate: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    client_key_password: str | None = None
    proxy: str | None = None  # None: the one that the environment names, if any
    proxy_credentials: tuple[str, str] | None = None


class Client:
    """Safe to use from several threads. Keeps connections open, and no cookies."""

    def __init__(
        self, context: Context, route: Route | None = None, largest_reply: int = LARGEST_REPLY
    ) -> None:
        self._context = context
        self._route = route or Route()
        self._largest_reply = largest_reply
        self._idle: defaultdict[urls.Origin, list[Line]] = defaultdict(list)

    def send(self, request: Request) -> Reply:
        """Tries once, and returns the reply whatever its status. Follows a 307 or 308 within the origin."""
        deadline = time.monotonic() + request.timeout
        try:
            origin = urls.origin(request.url)
        except ValueError:
            raise Failure(f"{str(request)!r} cannot be sent: look for a tab or line break in it.") from None
        line = self._take_line(origin)
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                self._context.check()
                reply = line.exchange(request, deadline)
                if (target := _followable(reply)) is None:
                    return reply
                request = replace(request, url=target)
        finally:
            self._idle[origin].append(line)
        raise Failure(f"{request} redirects again and again. Check the address.")

    def close(self) -> None:
        for lines in self._idle.values():
            while lines:
                lines.pop().close()

    def _take_line(self, origin: urls.Origin) -> Line:
        from datastation_connectors.http.line import Line

        with suppress(IndexError):
            return self._idle[origin].pop()
        tls = self._tls if origin[0] == "https" else None
        return Line(origin, self._route, tls, self._context, self._largest_reply)

    @cached_property
    def _tls(self) -> SSLContext:
        from datastation_connectors.http.line import tls_context

        return tls_context(self._route, self._context)


def _followable(reply: Reply) -> str | None:
    if reply.status not in (307, 308) or "Location" not in reply.headers:
        return None
    try:
        target = urljoin(reply.request.url, reply.headers["Location"])
        return target if urls.origin(target) == urls.origin(reply.request.url) else None
    except ValueError:
        return None
