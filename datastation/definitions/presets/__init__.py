"""Starting points for well-known services: each is a TOML file here that fills in a connection and a step.

What the admin must supply starts with the words FILL IN. It is written so that it is no valid address, template
or SQL, and so no row can be sent while one is left.
"""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any


@dataclass(frozen=True)
class Preset:
    title: str
    notes: str
    """What to prepare and what to expect: plain text, one point a line."""
    connection: dict[str, Any]
    step: dict[str, Any]
    """All of a step but its `name` and `connection`."""


def presets() -> dict[str, Preset]:
    """By name, in order. Read afresh each time, so the caller may change the tables."""
    found = sorted((file for file in files(__name__).iterdir() if file.name.endswith(".toml")), key=str)
    return {
        file.name.removesuffix(".toml"): Preset(**tomllib.loads(file.read_text(encoding="utf-8")))
        for file in found
    }
