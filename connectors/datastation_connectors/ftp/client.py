"""ftplib, with what FTPS servers demand of it: implicit TLS, a resumed TLS session, and a clean ending."""

import ftplib
import io
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from datastation.contracts.errors import Failure, SignInRefused
from datastation.contracts.peers import tls_context
from datastation.contracts.secrets import redact
from datastation_connectors.ftp.options import FtpOptions

_BLOCK = 256 << 10


class Client(ftplib.FTP):
    def __init__(self, options: FtpOptions, check: Callable[[], None]) -> None:
        super().__init__(timeout=options.timeout.total_seconds())
        self.host = options.host
        self.set_pasv(options.mode == "passive")
        self._options = options
        self._check = check
        self._tls = None if options.security == "none" else tls_context(options.ca_certificate)

    def open(self, server: str) -> None:
        password = self._options.password.reveal() if self._options.password else ""
        self._talk_over(socket.create_connection((self.host, self._options.port_used), self.timeout))
        if self._options.security == "implicit":
            self._encrypt()
        self.getresp()
        if self._options.security == "explicit":
            self._ask_for_tls(server)
        try:
            self.login(self._options.username, password)
        except ftplib.error_perm as error:
            raise SignInRefused(
                f"{server} refused the sign-in of '{self._options.username}': {reply_text(error)}. "
                "Check the user name, the password and security."
            ) from None
        if self._tls:
            self.voidcmd("PBSZ 0")
            self.voidcmd("PROT P")
        with suppress(ftplib.error_perm):
            self.sendcmd("OPTS UTF8 ON")
        self.voidcmd("TYPE I")

    def upload(self, source: IO[bytes], path: str) -> None:
        with self._transfer(f"STOR {path}") as data:
            while block := source.read(_BLOCK):
                self._check()
                data.sendall(block)

    def download(self, command: str, into: IO[bytes]) -> None:
        with self._transfer(command) as data:
            while block := data.recv(_BLOCK):
                self._check()
                into.write(block)

    def retrlines(self, cmd: str, callback: Callable[[str], object] | None = None) -> str:
        """Serves `nlst` and `mlsd` without leaving binary mode."""
        assert callback is not None
        listing = io.BytesIO()
        self.download(cmd, listing)
        for line in filter(None, listing.getvalue().splitlines()):
            callback(line.decode(errors="replace"))
        return self.lastresp

    @contextmanager
    def _transfer(self, command: str) -> Iterator[socket.socket]:
        data = self.transfercmd(command)
        try:
            if self._tls and isinstance(self.sock, ssl.SSLSocket):
                data = self._tls.wrap_socket(data, server_hostname=self.host, session=self.sock.session)
            yield data
            if isinstance(data, ssl.SSLSocket):
                with suppress(OSError):  # not every server returns the goodbye; its reply decides
                    data.unwrap()
        except (ConnectionError, ssl.SSLEOFError):
            data.close()
            self.voidresp()  # the reply may say why, as when the disk is full
            raise
        finally:
            data.close()
        self.voidresp()

    def _ask_for_tls(self, server: str) -> None:
        try:
            self.voidcmd("AUTH TLS")
        except ftplib.error_perm as error:
            raise Failure(
                f"{server} does not offer encryption: {reply_text(error)}. Ask its owner for FTPS or SFTP, "
                'or set security = "none" to send the password and the files unprotected.'
            ) from None
        self._encrypt()

    def _encrypt(self) -> None:
        assert self._tls and self.sock
        self._talk_over(self._tls.wrap_socket(self.sock, server_hostname=self.host))

    def _talk_over(self, control: socket.socket) -> None:
        self.sock = control
        self.af = control.family
        self.file = control.makefile("r", encoding=self.encoding, errors="replace")


def reply_text(error: Exception) -> str:
    return " ".join(redact(str(error)).split())[:300].rstrip(".")
