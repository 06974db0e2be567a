"""The file: a ZIP of manifest.json and one JSON Lines file for each table."""

import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from datastation.contracts.errors import DefinitionError, Failure
from datastation.store.migrations import revisions

Kind = Literal["backup", "app"]
_MANIFEST = "manifest.json"
_BATCH_BYTES = 1 << 20
_LOADED_BY = {
    "backup": "a whole backup: use `datastation restore`",
    "app": "one app: use `datastation import`",
}


class Manifest(msgspec.Struct):
    datastation: Kind
    revision: str  # of the tables that it was read from
    made: float
    counters: dict[str, int]  # the last id that each table has given out


class Writer:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive

    def add_manifest(self, manifest: Manifest) -> None:
        self._archive.writestr(_MANIFEST, msgspec.json.encode(manifest))

    def add(self, name: str, rows: Iterable[dict[str, Any]]) -> None:
        with self._archive.open(f"{name}.jsonl", "w", force_zip64=True) as member:
            for row in rows:
                member.write(msgspec.json.encode(row) + b"\n")


class Reader:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        with self._open(_MANIFEST) as member:
            self.manifest = msgspec.json.decode(member.read(_BATCH_BYTES), type=Manifest)

    def _open(self, name: str) -> IO[bytes]:
        try:
            return self._archive.open(name)
        except (KeyError, RuntimeError):  # the second: encrypted, or packed in an unknown way
            raise BadZipFile from None

    def batches(self, name: str) -> Iterator[list[dict[str, Any]]]:
        with self._open(f"{name}.jsonl") as member:
            while member.read(_BATCH_BYTES):
                pass  # the checksum is verified at the end, and no damaged row may be acted on before it
            member.seek(0)
            while lines := member.readlines(_BATCH_BYTES):
                yield [msgspec.json.decode(line) for line in lines]

    def rows(self, name: str) -> Iterator[dict[str, Any]]:
        return (row for batch in self.batches(name) for row in batch)


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """For the owner alone. It takes its name only once all of it is on the disk."""
    try:
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                yield file
                file.flush()
                os.fsync(handle)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        _sync_folder(path.parent)
    except OSError as error:
        raise Failure(f"{path} cannot be written: {error.strerror}.") from error


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    if path.exists():
        raise DefinitionError(f"{path} is there already. Choose another name, or delete it first.")
    with whole_file(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        yield Writer(archive)


@contextmanager
def reading(path: Path, kind: Kind) -> Iterator[Reader]:
    try:
        with ZipFile(path) as archive:
            reader = Reader(archive)
            if reader.manifest.datastation != kind:
                raise DefinitionError(f"{path} holds {_LOADED_BY[reader.manifest.datastation]}.")
            if reader.manifest.revision not in revisions():
                raise DefinitionError(f"{path} was made by a newer DataStation. Upgrade this one to load it.")
            yield reader
    except (BadZipFile, EOFError, zlib.error, msgspec.DecodeError):
        raise DefinitionError(
            f"{path} is cut short, damaged, or not a file that DataStation made. Nothing was loaded."
        ) from None
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read: {error.strerror}. Nothing was loaded.") from error
