"""An installation that hosts two apps. Every name and value of the second holds the word "rival"."""

import pytest


def definitions_of(app, word):
    job = {
        "app": app,
        "source": {"connection": f"{word}-files", "path": "members.csv"},
        "delta": {"keys": ["ID"]},
        "steps": [{"name": "out", "connection": f"{word}-files", "path": "out-{{ run.id }}.csv"}],
    }
    return {
        "connections": {f"{word}-files": {"type": "folder", "path": f"apps/{app}", "app": app}},
        "jobs": {f"{word}-job": job},
    }


@pytest.fixture
def hosting(station, monkeypatch):
    """The job, connection and run of Own have the id 1, those of Rival 2. Both runs ended partial."""
    monkeypatch.setenv("OWN_TOKEN", "own-token")
    monkeypatch.setenv("HOST_TOKEN", "host-token")
    scripts = {"own-script": ["true"], "rival-script": ["true"]}
    allowed = {"variables": ["OWN_TOKEN"], "scripts": ["own-script"], "queues": ["default", "own"]}
    station.configure(scripts=scripts, apps={"Own": allowed})
    for app, word in (("Own", "own"), ("Rival", "rival")):
        folder = station.files / "apps" / app
        folder.mkdir(parents=True)
        (folder / "members.csv").write_text(f"ID,Name\n1,{word} member\n,{word} without a key\n")
        assert station.apply(definitions_of(app, word)).status == 0
        assert station.run(job=f"{word}-job")["status"] == "partial"
    return station
