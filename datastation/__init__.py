"""DataStation: outbound data transfer that sends only what changed."""

from importlib import import_module
from typing import Any

# Exported lazily, so that a command loads only what it uses.
_EXPORTS = {"Schedule": "datastation.schedule"}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'datastation' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
