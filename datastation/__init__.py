"""DataStation: outbound data transfer that sends only what changed."""

from importlib import import_module
from typing import TYPE_CHECKING

# Exported lazily, so that a command loads only what it uses.
_EXPORTS = {
    "Applied": "datastation.python.results",
    "DataStationError": "datastation.contracts.errors",
    "DefinitionError": "datastation.contracts.errors",
    "HashChoiceNeeded": "datastation.operations.hash_targets",
    "RunResult": "datastation.python.results",
    "Schedule": "datastation.schedule",
    "Station": "datastation.python.station",
    "StepResult": "datastation.python.results",
}

if TYPE_CHECKING:
    from datastation.contracts.errors import DataStationError as DataStationError
    from datastation.contracts.errors import DefinitionError as DefinitionError
    from datastation.operations.hash_targets import HashChoiceNeeded as HashChoiceNeeded
    from datastation.python.results import Applied as Applied
    from datastation.python.results import RunResult as RunResult
    from datastation.python.results import StepResult as StepResult
    from datastation.python.station import Station as Station
    from datastation.schedule import Schedule as Schedule
else:

    def __getattr__(name: str) -> object:
        if name not in _EXPORTS:
            raise AttributeError(f"module 'datastation' has no attribute {name!r}")
        return getattr(import_module(_EXPORTS[name]), name)
