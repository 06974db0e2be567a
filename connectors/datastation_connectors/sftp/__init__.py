"""An SFTP server."""

from __future__ import annotations

from collections.abc import Sequence
from typing import IO, TYPE_CHECKING

from datastation.contracts.connector import FileInfo
from datastation_connectors.file_server import Declined, FileServer
from datastation_connectors.sftp.options import SftpOptions

if TYPE_CHECKING:
    from datastation_connectors.sftp.session import Session


class Sftp(FileServer[SftpOptions]):
    title = "SFTP server"
    connection_options = SftpOptions

    _session: Session | None = None

    def close(self) -> None:
        if self._session is not None:
            self._session.close()

    @property
    def _server(self) -> str:
        return f"The SFTP server {self.connection.host}:{self.connection.port}"

    def _connect(self) -> Session:
        from datastation_connectors.sftp.session import Session

        self.context.check()
        if self._session is None or self._session.closed:
            self._session = Session(self.connection, self.context, self._server)
            self._session.run(self._session.open())
        return self._session

    def _list(self, folder: str) -> Sequence[FileInfo]:
        session = self._connect()
        return session.run(session.list(folder))

    def _stat(self, path: str) -> FileInfo | None:
        session = self._connect()
        return session.run(session.stat(path))

    def _download(self, path: str, into: IO[bytes]) -> None:
        session = self._connect()
        session.run(session.download(path, into))

    def _upload(self, source: IO[bytes], path: str) -> None:
        session = self._connect()
        session.run(session.upload(source, path))

    def _move(self, path: str, to: str) -> None:
        session = self._connect()
        session.run(session.client.rename(path, to))

    def _move_over(self, path: str, to: str) -> None:
        session = self._connect()
        try:
            session.run(session.client.posix_rename(path, to))
        except Declined:
            self._move(path, to)

    def _remove(self, path: str) -> None:
        session = self._connect()
        session.run(session.client.remove(path))

    def _make_folder(self, folder: str) -> None:
        session = self._connect()
        session.run(session.client.mkdir(folder))
