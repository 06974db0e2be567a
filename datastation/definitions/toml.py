"""Writes definitions as TOML, in the layout of the manual."""

from typing import Any

import tomlkit


def to_toml(document: dict[str, Any]) -> str:
    blocks = []
    for section, entries in document.items():
        for name, definition in entries.items():
            heading = f"{section}.{tomlkit.key(name).as_string()}"
            steps = definition.get("steps", [])
            blocks.append(_block(f"[{heading}]", {k: v for k, v in definition.items() if k != "steps"}))
            blocks += [_block(f"[[{heading}.steps]]", step) for step in steps]
    return "\n".join(blocks)


def _block(heading: str, table: dict[str, Any]) -> str:
    return "".join(f"{line}\n" for line in (heading, *_pairs(table)))


def _pairs(table: dict[str, Any]) -> list[str]:
    return [f"{tomlkit.key(key).as_string()} = {_inline(value)}" for key, value in table.items()]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pairs(value)) + " }" if value else "{}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return str(tomlkit.item(value).as_string())
