"""Saves a database and a backup as this version writes them: python -m tests.data.databases.save

Run it when the format changes, and never again for a format that has been released. The data is model-composed.
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from datastation.store import migrations, sharing
from tests.support.station_fixtures import Station, to_folder

ROWS = [
    {"ID": "007", "Name": "Zoë O'Neil", "Dues": 10.5, "Seats": 3},
    {"ID": "8", "Name": "", "Dues": None, "Seats": 4},
    {"ID": "9", "Name": None, "Dues": 0.1, "Seats": None},
]


def fill(station):
    station.connections["crm"] = {
        "type": "http",
        "url": "https://crm.example.org",
        "auth": {"type": "bearer", "token": "a-token"},
    }
    station.fill(ROWS)
    mapped = {"name": "mapped", "path": "mapped-{{ run.id }}.json", "format": {"type": "json"}}
    fields = {"id": "ID", "person": {"name": "upper(Name)"}}
    station.define(to_folder(), to_folder(**mapped, fields=fields), app="Print", schedule="0 0 6 * * ?")
    assert station.run()["status"] == "succeeded"
    sys.stdin = io.StringIO("a saved password\n")
    assert station.cli("users", "add", "admin", "--role", "admin", "--password-stdin").status == 0
    with station.store() as store:
        sharing.remember(store, "refresh", "the newest")


def main():
    with tempfile.TemporaryDirectory() as folder:
        station = Station(Path(folder, "home"))
        fill(station)
        assert station.cli("backup", station.home / "backup.zip").status == 0
        for unwanted in ("files/out", "spool"):
            shutil.rmtree(station.home / unwanted)
        shutil.make_archive(Path(__file__).parent / migrations.revisions()[-1], "zip", station.home)


if __name__ == "__main__":
    main()
