"""Rows to bytes, one format a module. A format's module is imported only when a step uses it."""

from importlib import import_module
from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from datastation.contracts.errors import nearest
from datastation.formats.base import Format

_CLASSES = {
    "csv": "Csv",
    "json": "Json",
    "jsonl": "JsonLines",
    "xml": "Xml",
    "fixed": "FixedWidth",
    "xlsx": "Xlsx",
    "parquet": "Parquet",
    "template": "Template",
    "form": "Form",
}


def format_types() -> list[str]:
    return list(_CLASSES)


def format_class(name: str) -> type[Format]:
    key = name.strip().lower()
    if key not in _CLASSES:
        raise ValueError(f"unknown format '{name}'. {nearest(name, _CLASSES)}")
    found: type[Format] = getattr(import_module(f"{__name__}.{key}"), _CLASSES[key])
    return found


def _by_type(given: object) -> Format:
    if isinstance(given, Format):
        return given
    if not isinstance(given, dict) or not isinstance(given.get("type"), str):
        raise ValueError(f'write a format as {{ type = "csv" }}. Known types: {", ".join(_CLASSES)}')
    return format_class(given["type"]).model_validate(given)


AnyFormat = Annotated[SerializeAsAny[Format], BeforeValidator(_by_type)]
