"""One run's state, as every part of the engine sees it."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from datastation.contracts.connector import Connector
from datastation.contracts.templates import RunNumber
from datastation.definitions.jobs import Job
from datastation.definitions.steps import Step
from datastation.engine.context import StoreContext
from datastation.engine.journal import Journal
from datastation.engine.results import Fault, StepResult
from datastation.engine.stopping import StopSignal
from datastation.ledger.ledger import Ledger
from datastation.rows.spool import Spool
from datastation.store.catalog import SavedJob
from datastation.store.claims import Claim
from datastation.store.database import Store
from datastation.store.queue import RunRequest


@dataclass
class Run:
    store: Store
    saved: SavedJob
    id: int
    request: RunRequest
    journal: Journal
    scratch: Path
    cleanup: ExitStack  # closes what it holds as the run ends
    claim: Claim | None = None  # none in a dry run, which thus cannot write a ledger
    stop: StopSignal = field(default_factory=StopSignal)
    due: float = field(default_factory=time.time)
    started: float = field(default_factory=time.time)
    row_limit: int | None = None  # of a preview
    rows_read: int = 0
    faults: list[Fault] = field(default_factory=list)

    @property
    def job(self) -> Job:
        return self.saved.job

    @property
    def dry(self) -> bool:
        return self.request.mode == "dry"

    @cached_property
    def results(self) -> dict[str, StepResult]:
        return {step.name: StepResult(step.name) for step in self.job.ordered_steps}

    @cached_property
    def ledgers(self) -> dict[str, Ledger]:
        ids = self.saved.ledgers
        return {step.name: Ledger(self.store, ids.get(step.name), self.claim) for step in self.job.steps}

    @cached_property
    def zone(self) -> str:
        return self.job.timezone or self.store.timezone()

    @property
    def inputs(self) -> dict[str, Any]:
        return self.job.inputs | self.request.inputs

    def scope(self) -> dict[str, Any]:
        """What templates and conditions see at this point of the run."""
        ended = [result.as_dict() for result in self.results.values() if result.ended is not None]
        zone = ZoneInfo(self.zone)
        return {
            "job": {"name": self.saved.name, "app": self.job.app},
            "run": {
                "id": RunNumber(self.id),
                "due": datetime.fromtimestamp(int(self.due), zone),
                "started": datetime.fromtimestamp(int(self.started), zone),
            },
            "error": self.faults[0].message if self.faults else None,
            "rows_read": self.rows_read,
            "inputs": self.inputs,
            "steps": {result["name"]: result for result in ended},
            "previous": ended[-1] if ended else self._source_as_step(),
        }

    def _source_as_step(self) -> dict[str, Any]:
        error = self.faults[0].message if self.faults else None
        return StepResult("source", "failed" if error else "succeeded", error=error).as_dict()

    def connect(self, connection: str, step: Step | None = None) -> Connector[Any]:
        log = self.journal.log(step.name if step else None)
        context = StoreContext(self.store, connection, log, self.scratch, self.stop)
        return context.open(self.saved.connections[connection])

    def spool(self) -> Spool:
        return self.cleanup.enter_context(Spool(self.scratch))

    def check_claim(self) -> None:
        if self.claim:
            self.claim.verify()
