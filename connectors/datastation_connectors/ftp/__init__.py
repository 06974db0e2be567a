"""An FTP or FTPS server."""

import ftplib
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import IO

from datastation.contracts.connector import FileInfo
from datastation.contracts.errors import Failure, Transient
from datastation.contracts.peers import network_fault
from datastation_connectors.file_server import Declined, FileServer
from datastation_connectors.ftp.client import Client, reply_text
from datastation_connectors.ftp.options import FtpOptions

# 550 means both "no such file" and "not allowed"; only the wording tells them apart.
_FORBIDDEN = re.compile(r"(permission|access)( is)? denied|not (allowed|permitted)|enough privileges", re.I)
_UNKNOWN_COMMAND = ("500", "502")


class Ftp(FileServer[FtpOptions]):
    title = "FTP or FTPS server"
    connection_options = FtpOptions

    _client: Client | None = None

    def close(self) -> None:
        if self._client is not None:
            if self._client.sock:
                with suppress(*ftplib.all_errors):
                    self._client.putcmd("QUIT")
            self._client.close()
            self._client = None

    @property
    def _server(self) -> str:
        return f"The FTP server {self.connection.host}:{self.connection.port_used}"

    def _connect(self) -> Client:
        self.context.check()
        if self._client is None:
            self._client = Client(self.connection, self.context.check)
            with self._closed_on_fault():
                self._client.open(self._server)
        return self._client

    def _list(self, folder: str) -> Sequence[FileInfo]:
        # Entering the folder keeps its name from being taken for a pattern or a switch.
        with self._request() as ftp:
            home = ftp.pwd()
            ftp.voidcmd(f"CWD {folder}")
            try:
                files = _described_files(ftp)
            except ftplib.error_perm:
                files = self._named_files(ftp)
            ftp.voidcmd(f"CWD {home}")
            return files

    def _named_files(self, ftp: Client) -> list[FileInfo]:
        try:
            names = [posixpath.basename(name) for name in ftp.nlst()]
            return [file for name in names if name not in (".", "..") and (file := _measured(ftp, name))]
        except ftplib.Error as error:
            self.close()  # it is still in that folder
            if str(error).startswith("450"):  # how some servers say that a folder is empty
                return []
            raise

    def _stat(self, path: str) -> FileInfo | None:
        with self._request() as ftp:
            file = _measured(ftp, path)
        if file is None or file.size is not None:
            return file
        folder, name = posixpath.split(path)
        return next((file for file in self._list(folder or ".") if file.path == name), None)

    def _download(self, path: str, into: IO[bytes]) -> None:
        with self._request() as ftp:
            ftp.download(f"RETR {path}", into)

    def _upload(self, source: IO[bytes], path: str) -> None:
        with self._request() as ftp:
            ftp.upload(source, path)

    def _move(self, path: str, to: str) -> None:
        with self._request() as ftp:
            ftp.rename(path, to)

    def _remove(self, path: str) -> None:
        with self._request() as ftp:
            ftp.delete(path)

    def _make_folder(self, folder: str) -> None:
        with self._request() as ftp:
            ftp.voidcmd(f"MKD {folder}")

    @contextmanager
    def _request(self) -> Iterator[Client]:
        ftp = self._connect()
        with self._closed_on_fault():
            try:
                yield ftp
            except ftplib.error_perm as error:
                raise Declined(reply_text(error), missing=_says_missing(error)) from None

    @contextmanager
    def _closed_on_fault(self) -> Iterator[None]:
        try:
            yield
        except Declined:
            raise
        except BaseException as error:
            self.close()
            if fault := self._explain(error):
                raise fault from error
            raise

    def _explain(self, error: BaseException) -> Failure | None:
        match error:
            case ftplib.error_temp():
                cure = " Check mode and any firewall." if str(error).startswith("425") else ""
                return Transient(f"{self._server} answered: {reply_text(error)}.{cure}")
            case OSError() | EOFError():
                return network_fault(error, self._server)
            case ftplib.Error() | ValueError():
                return Failure(
                    f"{self._server} cannot be used as set: {reply_text(error)}. Check the port, security "
                    "and sign-in. SFTP is another type of connection."
                )
        return None


def _says_missing(error: ftplib.error_perm) -> bool:
    return str(error).startswith("550") and not _FORBIDDEN.search(str(error))


def _described_files(ftp: Client) -> list[FileInfo]:
    return [
        FileInfo(posixpath.basename(name), _number(facts.get("size", "")), _moment(facts.get("modify", "")))
        for name, facts in ftp.mlsd()
        if facts.get("type", "").lower() == "file"
    ]


def _measured(ftp: Client, path: str) -> FileInfo | None:
    """None for a folder or a missing file. Without a size, the server could not tell."""
    size = modified = None
    try:
        size = _number(ftp.sendcmd(f"SIZE {path}")[4:])
    except ftplib.error_perm as error:
        if _says_missing(error):
            return None
        if not str(error).startswith(_UNKNOWN_COMMAND):
            raise
    with suppress(ftplib.error_perm):
        modified = _moment(ftp.sendcmd(f"MDTM {path}")[4:])
    return FileInfo(path, size, modified)


def _number(text: str) -> int | None:
    return int(text) if text.strip().isdecimal() else None


def _moment(text: str) -> float | None:
    try:
        return datetime.strptime(text[:14] + "Z", "%Y%m%d%H%M%S%z").timestamp()
    except ValueError:
        return None
