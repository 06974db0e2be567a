"""What the server around the app needs to know."""

from typing import Any
from urllib.parse import urlsplit

from datastation.operations.users import invite_first_admin
from datastation.settings import Settings
from datastation.store.database import Store

LARGEST_REQUEST = 16 << 20
_THREADS = 8  # a preview or a connection test holds one while it waits


def path_prefix(settings: Settings) -> str:
    return urlsplit(settings.web.public_url or "").path.rstrip("/")


def waitress_options(settings: Settings) -> dict[str, Any]:
    """All but the address to listen on."""
    options: dict[str, Any] = {
        "ident": "DataStation",
        "threads": _THREADS,
        "max_request_body_size": LARGEST_REQUEST,
        "url_prefix": path_prefix(settings),
    }
    if settings.web.trusted_proxy:
        options["trusted_proxy"] = settings.web.trusted_proxy
        options["trusted_proxy_headers"] = {"x-forwarded-for", "x-forwarded-proto", "x-forwarded-host"}
    return options


def welcome(store: Store, base_url: str) -> str | None:
    """The one-time link that makes the first admin, while there is no user."""
    token = invite_first_admin(store)
    return token and f"{base_url.rstrip('/')}/welcome?token={token}"
