"""Reaching a server over a plain or TLS socket: its name, its certificate, and what can go wrong."""

import re
import socket
import ssl
from datetime import timedelta
from ipaddress import IPv6Address
from typing import Annotated, Any

from pydantic import AfterValidator

from datastation.contracts.errors import Failure, Transient
from datastation.contracts.options import Duration, option


def _host(given: str) -> str:
    host = given.strip()
    try:
        if ":" in host:
            return str(IPv6Address(host.strip("[]")))
        if host.encode("idna").translate(None, b"-_.").isalnum():
            return host
    except ValueError:
        pass
    raise ValueError("write only the server's name, such as server.example.org, with no port or folder")


HostName = Annotated[str, AfterValidator(_host)]


def _web_address(given: str) -> str:
    address = given.strip().rstrip("/")
    if not re.fullmatch(r"https?://[^\s@?#]+", address):
        raise ValueError("write an address such as https://example.org, with no password or query in it")
    return address


WebAddress = Annotated[str, AfterValidator(_web_address)]


def _not_zero(length: timedelta) -> timedelta:
    if not length:
        raise ValueError("a time-out must be greater than zero")
    return length


Timeout = Annotated[Duration, AfterValidator(_not_zero)]


def timeout_option() -> Any:
    return option(
        timedelta(seconds=60),
        "Time-out",
        "Give up when the server has been silent this long. A transfer that keeps moving may take longer.",
        advanced=True,
    )


def tls_context(private_ca: str | None) -> ssl.SSLContext:
    """Verifies the certificate and the name: against the private authority, or else the system's."""
    return ssl.create_default_context(cadata=private_ca or None)


def _certificates(text: str) -> str:
    try:
        if text:
            tls_context(text)
    except (ssl.SSLError, TypeError):
        raise ValueError("paste the certificate's text, from -----BEGIN CERTIFICATE----- on") from None
    return text


Certificates = Annotated[str, AfterValidator(_certificates)]


def private_ca_option() -> Any:
    return option(
        None,
        "Private certificate authority",
        "For a server whose certificate is self-signed or issued in-house: that certificate, or its "
        "issuer's, as PEM text. Only it is then trusted.",
        advanced=True,
        multiline=True,
    )


def network_fault(error: OSError | EOFError, server: str) -> Failure:
    """Explains a socket's error. `server` starts the sentence, as in "The mail server example.org:587"."""
    match error:
        case ssl.SSLCertVerificationError():
            return Failure(
                f"{server} has a certificate that is not trusted: {error.verify_message.rstrip('.')}. "
                "Check the host's name; for a private authority, set ca_certificate."
            )
        case TimeoutError():
            return Transient(
                f"{server} did not answer in time. Check the port and any firewall, or raise timeout."
            )
        case EOFError() | ssl.SSLEOFError() | ssl.SSLZeroReturnError():
            return Transient(f"{server} closed the connection.")
        case ssl.SSLError():
            return Failure(f"{server} did not agree on TLS ({error.reason}). Check the port and security.")
        case socket.gaierror():
            return Transient(f"{server} was not found. Check the host's name.")
        case ConnectionRefusedError():
            return Transient(f"{server} refused the connection. Check the host and the port.")
    return Transient(f"{server} was not reached, or the link broke: {error.strerror or error}.")
