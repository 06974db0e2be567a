"""FTP servers on loopback: vsftpd for its strictness, pyftpdlib for passwords and quirks."""

import secrets
import threading
from contextlib import ExitStack

import pytest

from tests.support.partners import FilePartner, ProgramPartner
from tests.support.system import free_port, require_program


class VsftpdPartner(ProgramPartner):
    """Anonymous, the one kind of account that vsftpd serves without being root.

    It is then not confined to its folder, so it takes only a random password.
    """

    def __init__(self, folder, certificate, security, settings):
        root = folder / "files"
        root.mkdir(parents=True)
        port = free_port()
        connection = {"type": "ftp", "host": "127.0.0.1", "port": port, "security": security}
        super().__init__(root, connection | {"folder": str(root), "ca_certificate": certificate.authority})
        self.wrong_credentials = self.connection | {"password": "not-the-password"}
        self.connection["password"] = secrets.token_hex()
        (folder / "passwords").write_text(self.connection["password"] + "\n")
        switches = """listen run_as_launching_user anonymous_enable write_enable anon_upload_enable
            anon_mkdir_write_enable anon_other_write_enable allow_anon_ssl force_anon_data_ssl
            force_anon_logins_ssl require_ssl_reuse strict_ssl_read_eof force_dot_files
            secure_email_list_enable"""
        lines = dict.fromkeys(switches.split(), "YES") | {
            "listen_address": "127.0.0.1",
            "listen_port": port,
            "email_password_file": folder / "passwords",
            "delay_failed_login": 0,
            "anon_root": root,
            "anon_world_readable_only": "NO",
            "seccomp_sandbox": "NO",
            "isolate": "NO",
            "isolate_network": "NO",
            "rsa_cert_file": certificate.file,
            "ssl_ciphers": "HIGH",
            "ssl_enable": "NO" if security == "none" else "YES",
            "implicit_ssl": "YES" if security == "implicit" else "NO",
        }
        if security == "none":
            lines |= {"force_anon_data_ssl": "NO", "force_anon_logins_ssl": "NO"}
        (folder / "vsftpd.conf").write_text("".join(f"{k}={v}\n" for k, v in (lines | settings).items()))
        self.command = [require_program("vsftpd"), folder / "vsftpd.conf"]


class PyftpdlibPartner(FilePartner):
    def __init__(self, root, certificate):
        from pyftpdlib.authorizers import DummyAuthorizer
        from pyftpdlib.handlers import TLS_FTPHandler

        class Handler(TLS_FTPHandler):
            authorizer = DummyAuthorizer()
            certfile = str(certificate.file)
            tls_control_required = tls_data_required = True
            auth_failed_timeout = 0

        root.mkdir()
        connection = {
            "type": "ftp",
            "host": "127.0.0.1",
            "port": free_port(),
            "username": "association",
            "password": "ftp-pässword",
            "ca_certificate": certificate.authority,
        }
        super().__init__(root, connection)
        self.wrong_credentials = connection | {"password": "not-the-password"}
        Handler.authorizer.add_user("association", connection["password"], str(root), perm="elradfmw")
        self.handler = Handler

    def start(self):
        from pyftpdlib.ioloop import IOLoop
        from pyftpdlib.servers import FTPServer

        server = FTPServer(("127.0.0.1", self.connection["port"]), self.handler, ioloop=IOLoop())
        self.stopping = threading.Event()

        def serve():
            while not self.stopping.is_set():
                server.ioloop.loop(0.01, blocking=False)
            server.close_all()

        self.thread = threading.Thread(target=serve, daemon=True)
        self.thread.start()

    def stop(self):
        self.stopping.set()
        self.thread.join()


@pytest.fixture
def start_vsftpd(tmp_path, loopback_certificate):
    """Call it with the connection's `security` and more settings of vsftpd.conf."""
    with ExitStack() as running:
        yield lambda security="explicit", **settings: running.enter_context(
            VsftpdPartner(tmp_path / "vsftpd", loopback_certificate, security, settings).running()
        )


@pytest.fixture
def vsftpd_partner(start_vsftpd):
    return start_vsftpd()


@pytest.fixture
def ftp_partner(tmp_path, loopback_certificate):
    with PyftpdlibPartner(tmp_path / "ftp", loopback_certificate).running() as partner:
        yield partner
