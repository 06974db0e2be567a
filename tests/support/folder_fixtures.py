"""A partner that collects files from a folder."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.partners import FilePartner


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


@pytest.fixture
def members_file(tmp_path):
    """A local CSV file of one row, to upload."""
    file = tmp_path / "members-to-send.csv"
    file.write_bytes(b"ID,Name\r\n1,Ann\r\n")
    return file
