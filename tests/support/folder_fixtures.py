"""A partner that collects files from a folder, and what all file partners share."""

import csv
from contextlib import contextmanager
from pathlib import Path

import pytest


class FilePartner:
    """A partner whose files lie in `root` on this machine."""

    wrong_credentials = None

    def __init__(self, root, connection):
        self.root = root
        self.connection = connection
        self.step = {"path": "out/members-{{ run.id }}.csv", "format": {"type": "csv"}}

    def rows(self):
        rows = []
        for file in sorted(self.root.glob("out/*.csv")):
            with file.open(newline="", encoding="utf-8") as text:
                rows += csv.DictReader(text)
        return rows


class FolderPartner(FilePartner):
    @contextmanager
    def down(self):
        """A file takes the folder's place, since permissions do not stop root."""
        aside = self.root.rename(self.root.with_name("aside"))
        self.root.touch()
        try:
            yield
        finally:
            self.root.unlink()
            aside.rename(self.root)


@pytest.fixture
def folder_partner(tmp_path):
    """Its folder is under files/ in the test's DataStation home."""
    root = Path(tmp_path, "home", "files", "partner").resolve()
    root.mkdir(parents=True)
    return FolderPartner(root, {"type": "folder", "path": str(root)})
