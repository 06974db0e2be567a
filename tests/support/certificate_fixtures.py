"""A certificate for 127.0.0.1 from an authority of its own."""

import ssl
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def loopback_certificate(tmp_path_factory):
    """`authority` is PEM text, `file` holds the key and the certificate, `server` is a TLS context."""
    import trustme

    authority = trustme.CA()
    file = tmp_path_factory.mktemp("tls") / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(file)
    return SimpleNamespace(authority=authority.cert_pem.bytes().decode(), file=file, server=server)
