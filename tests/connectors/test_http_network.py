import gzip
import io
import select
import socket
import socketserver
import ssl
import threading
import time
from contextlib import suppress

import httpx
import pytest
import respx
import trustme

from datastation.contracts.errors import Failure, Refused, Stopped, Transient
from datastation.contracts.retry import with_retries
from datastation_connectors.http.messages import Request
from datastation_connectors.http.transport import Client
from tests.support.http_fixtures import parcel_of


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def secure(start_receiver, authority):
    """Starts a TLS receiver. Its `options` are those of a connection that trusts it."""

    def start(name="127.0.0.1", wants_certificate=False):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(tls)
        if wants_certificate:
            authority.configure_trust(tls)
            tls.verify_mode = ssl.CERT_REQUIRED
        server = start_receiver(tls)
        server.options = {"url": server.url, "ca_certificate": authority.cert_pem.bytes().decode()}
        return server

    return start


@pytest.fixture
def serve():
    """Serves each connection with a function of its socket, and returns the address."""
    servers = []

    def start(handle):
        def quietly(connection, *_):
            with suppress(OSError):
                handle(connection)

        servers.append(server := socketserver.ThreadingTCPServer(("127.0.0.1", 0), quietly))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_address[1]}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def tunnel_to(port):
    def handle(client):
        if b"Proxy-Authorization: Basic Ym9iOnByb3h5LXBhc3M=" not in client.recv(65536):
            client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", port)) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if ready is client else client).sendall(data)

    return handle


def trickle(start):
    yield start
    while True:
        time.sleep(0.02)
        yield b"x"


def test_a_server_that_is_down_got_nothing_and_is_reached_once_it_is_back(open_http, receiver):
    http = open_http()
    http.post()
    with receiver.down(), pytest.raises(Transient, match="could not connect") as caught:
        http.post()
    assert not caught.value.may_have_arrived
    http.post()
    assert len(receiver.rows()) == 2


@pytest.mark.parametrize(("resend", "tries"), [(True, 5), (False, 1)])
def test_a_dropped_connection_is_an_unknown_outcome_whose_retry_can_be_off(
    open_http, receiver, context, resend, tries
):
    receiver.respond = lambda request: receiver.DROP
    http, parcel = open_http(resend_unknown=resend), parcel_of()
    with pytest.raises(Transient, match="no whole reply") as caught:
        with_retries(lambda: http.post(parcel), context, 5, resend_unknown=http.resends_unknown)
    assert caught.value.may_have_arrived
    assert [(r.headers["Idempotency-Key"], r.json) for r in receiver.requests] == [
        ("parcel-1", [{"ID": "1"}])
    ] * tries


@pytest.mark.parametrize(
    "start",
    [
        None,
        b"HTTP/1.1 200 OK\r\nX-Slow: ",
        b"HTTP/1.1 200 OK\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n",
    ],
    ids=["silence", "headers", "body without a length", "body"],
)
@pytest.mark.parametrize("tls", [False, True])
def test_the_time_limit_covers_the_whole_reply(open_http, receiver, secure, start, tls):
    server = secure() if tls else receiver
    http = open_http(**server.options) if tls else open_http()
    http.post()
    server.respond = lambda request: trickle(start) if start else server.HANG
    with pytest.raises(Transient, match=r"timed out after 0\.2 s") as caught:
        http.post(timeout="0.2s")
    assert caught.value.may_have_arrived
    server.respond = lambda request: 200
    assert http.post().rejected == {}


def test_the_time_limit_covers_an_upload_that_is_read_slowly(open_http, serve):
    def sip(connection):
        while connection.recv(65536):
            time.sleep(0.05)

    parcel = parcel_of(body=io.BytesIO(bytes(64 << 20)), size=64 << 20)
    with pytest.raises(Transient, match="timed out"):
        open_http(url=serve(sip), timeout="0.3s").post(parcel)


def test_a_413_that_comes_before_the_upload_ends_is_heard(open_http, serve):
    def refuse(connection):
        connection.recv(65536)
        connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    with pytest.raises(Refused, match="413"):
        open_http(url=serve(refuse)).post(parcel_of(body=io.BytesIO(bytes(32 << 20)), size=32 << 20))


def test_a_cancel_interrupts_a_request(open_http, receiver, context):
    def respond(request):
        context.cancelled = True
        return receiver.HANG

    receiver.respond = respond
    with pytest.raises(Stopped):
        open_http().post()


@pytest.mark.parametrize("packed", [False, True])
def test_a_reply_past_the_cap_is_not_read(receiver, context, packed):
    body = bytes(2 << 20)
    receiver.respond = lambda r: (
        (200, gzip.compress(body), {"Content-Encoding": "gzip"}) if packed else (200, body)
    )
    with pytest.raises(Failure, match="more than 1 MB") as caught:
        Client(context, largest_reply=1 << 20).send(Request("POST", receiver.url, 30))
    assert (type(caught.value), caught.value.may_have_arrived) == (Failure, True)


@pytest.mark.parametrize(
    "raw",
    [
        b"SSH-2.0-OpenSSH\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 5\r\n\r\nplain",
    ],
)
def test_a_broken_reply_is_no_delivery(open_http, receiver, raw):
    receiver.respond = lambda request: iter([raw])
    with pytest.raises(Transient) as caught:
        open_http().post()
    assert caught.value.may_have_arrived


@pytest.mark.parametrize(
    ("error", "unknown"),
    [
        (httpx.ConnectTimeout, False),
        (httpx.ConnectError, False),
        (httpx.WriteTimeout, True),
        (httpx.ReadError, True),
    ],
)
def test_only_a_fault_after_connecting_leaves_doubt(open_http, error, unknown):
    with respx.mock as mock, pytest.raises(Transient) as caught:
        mock.post().mock(side_effect=error)
        open_http(query={"key": "TESTSECRET"}).post()
    assert caught.value.may_have_arrived == unknown
    assert "TESTSECRET" not in str(caught.value)


def test_a_redirect_from_https_to_http_is_not_followed(open_http, receiver):
    with respx.mock as mock, pytest.raises(Failure, match="not followed"):
        mock.post().respond(308, headers={"Location": receiver.url})
        open_http(url=receiver.url.replace("http:", "https:")).post()


def test_a_certificate_must_be_trusted_and_name_the_host(open_http, secure):
    server, misnamed = secure(), secure("other.example.org")
    for options in ({"url": server.url}, misnamed.options):
        with pytest.raises(Failure, match="certificate is not trusted") as caught:
            open_http(**options).post()
        assert (type(caught.value), caught.value.may_have_arrived) == (Failure, False)
    assert server.requests == misnamed.requests == []


def test_https_to_a_plain_port_says_so(open_http, serve):
    url = serve(lambda connection: (connection.recv(65536), connection.sendall(b"HTTP/1.1 400 Bad\r\n\r\n")))
    with pytest.raises(Failure, match="speaks https on that port"):
        open_http(url=url.replace("http:", "https:")).post()


def test_a_client_certificate_is_shown_and_its_key_left_on_no_disk(open_http, secure, authority, context):
    server, client = secure(wants_certificate=True), authority.issue_cert("datastation.example.org")
    with pytest.raises(Failure):
        open_http(**server.options).post()
    certificate, key = client.cert_chain_pems[0].bytes().decode(), client.private_key_pem.bytes().decode()
    open_http(**server.options, client_certificate=certificate, client_key=key).post()
    assert (len(server.requests), list(context.scratch.iterdir())) == (1, [])


@pytest.mark.parametrize(
    "options",
    [{"ca_certificate": "nonsense é"}, {"client_certificate": "nonsense", "client_key": "not a key"}],
)
def test_a_certificate_that_is_no_pem_is_explained(open_http, secure, options):
    with pytest.raises(Failure, match="PEM text"):
        open_http(url=secure().url, **options).post()


def test_https_goes_through_a_proxy_that_wants_a_password(open_http, secure, serve):
    server = secure()
    proxy = serve(tunnel_to(server.port))
    with pytest.raises(Failure, match="proxy's user and password") as caught:
        open_http(**server.options, proxy=proxy).post()
    assert (type(caught.value), caught.value.may_have_arrived) == (Failure, False)
    open_http(**server.options, proxy=proxy.replace("//", "//bob:proxy-pass@")).post()
    assert server.rows() == [{"ID": "1"}]
    assert "Proxy-Authorization" not in server.requests[0].headers


def test_the_machines_proxy_is_used_except_for_the_machine_itself(
    open_http, receiver, start_receiver, monkeypatch
):
    proxy = start_receiver()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    open_http().post()
    monkeypatch.setattr("datastation_connectors.http.line._THIS_MACHINE", ())
    open_http().post(path="/c")
    assert ([r.path for r in proxy.requests], len(receiver.requests)) == ([f"{receiver.url}/c"], 1)
