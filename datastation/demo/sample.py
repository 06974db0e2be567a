"""The sample installation: a made-up association's jobs, and the servers that they talk to."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from datastation.contracts.errors import DefinitionError
from datastation.demo.association import Association
from datastation.demo.imis_simulator import EVENTS, MEMBERS, TRANSACTIONS, ImisSimulator
from datastation.demo.receiver import Receiver
from datastation.operations.documents import apply
from datastation.settings import Settings, load_settings
from datastation.store.database import Store

_MARKER = "made-by-datastation-demo"


@dataclass(frozen=True)
class Sample:
    store: Store
    association: Association
    crm: Receiver
    jobs: list[str]


def _jobs() -> dict[str, Any]:
    crm = {"name": "crm", "connection": "crm", "format": {"type": "json", "batch_rows": 500}}
    files = {"connection": "exports", "format": {"type": "csv"}}
    return {
        "members": {
            "app": "CRM",
            "description": "Keeps the CRM's contacts and the print house's mailing list in step with iMIS.",
            "schedule": "0 0 6 * * ? *",
            "source": {"connection": "imis", "query": MEMBERS},
            "delta": {"keys": ["ID"]},
            "steps": [
                crm | {"path": "/contacts"},
                files | {"name": "printer", "path": "members-{{ run.id }}.csv"},
            ],
        },
        "events": {
            "app": "CRM",
            "schedule": "0 30 6 ? * MON-FRI *",
            "source": {"connection": "imis-2017", "query": EVENTS},
            "delta": {"keys": ["EventCode"]},
            "steps": [crm | {"path": "/events"}],
        },
        "transactions": {
            "app": "Finance",
            "schedule": "0 0 22 * * ? *",
            "source": {"connection": "imis", "query": TRANSACTIONS},
            "delta": {"keys": ["TransactionNumber", "LineNumber"]},
            "steps": [files | {"name": "ledger", "path": "transactions-{{ run.id }}.csv"}],
        },
    }


@contextmanager
def sample_installation(own: Settings) -> Iterator[Sample]:
    """Starts afresh in a home of its own, so the installation's jobs and hashes are never touched."""
    home = own.home / "demo"
    if home.exists() and any(home.iterdir()) and not (home / _MARKER).exists():
        raise DefinitionError(f"{home} holds files that the demo did not make. Move them, and try again.")
    shutil.rmtree(home, ignore_errors=True)
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    association = Association(2000)
    with (
        closing(Store(load_settings(home).model_copy(update={"web": own.web}))) as store,
        ImisSimulator(association) as ems,
        ImisSimulator(association, "2017") as older,
        Receiver() as crm,
    ):
        (home / _MARKER).touch()
        connections = {
            "imis": ems.connection,
            "imis-2017": older.connection,
            "crm": {"type": "http", "url": crm.url},
            "exports": {"type": "folder", "path": "exports"},
        }
        apply(store, {"connections": connections, "jobs": _jobs()}, "demo")
        yield Sample(store, association, crm, list(_jobs()))
