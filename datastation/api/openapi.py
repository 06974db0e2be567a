"""Completes the OpenAPI document with the models that validate definitions, whichever are installed."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any

from pydantic import BaseModel, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from datastation.api.errors import Error
from datastation.api.shapes import STANDS_FOR
from datastation.contracts.options import duration_text
from datastation.contracts.registry import connector_class, connector_types
from datastation.definitions.actions import ACTIONS, ControlStep
from datastation.definitions.jobs import Job
from datastation.definitions.sources import JobSource, source_model
from datastation.definitions.steps import BaseStep, step_model
from datastation.formats import format_class, format_types
from datastation.formats.base import Format
from datastation.settings import Email

_SCHEMAS = "#/components/schemas/"


def _only(key: str, schema: JsonSchemaValue) -> JsonSchemaValue:
    return {"type": "object", "properties": {key: schema}, "required": [key], "additionalProperties": False}


_SECRET = {
    "description": 'Never given back: a saved one reads {"stored": true}, and sending that keeps it.',
    "anyOf": [
        {"type": "string", "format": "password", "writeOnly": True},
        _only("env", {"type": "string"}),
        _only("stored", {"const": True}),
    ],
}


class _AsWritten(GenerateJsonSchema):
    """Describes options as people write them, which is also how they are given back."""

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        found = super().function_before_schema(schema)
        if found.get("type") != "array":
            return found
        text = {"type": "string"}
        items = text if found["items"] == text else {"anyOf": [text, found["items"]]}
        return {"anyOf": [text, found | {"items": items}]}

    def encode_default(self, dft: Any) -> Any:
        return duration_text(dft) if isinstance(dft, timedelta) else super().encode_default(dft)


def completed(document: object) -> dict[str, Any]:
    # APIFlask makes a copy of a nested model for each model that holds it, named Outer.Inner.
    text = re.sub(rf"{_SCHEMAS}\w+\.", _SCHEMAS, json.dumps(document))
    whole: dict[str, Any] = json.loads(text, object_hook=_resolved)
    own = {name.rpartition(".")[2]: schema for name, schema in whole["components"]["schemas"].items()}
    for schema in own.values():
        schema.pop("$defs", None)
    whole["components"]["schemas"] = dict(sorted((own | _definitions()).items()))
    return whole


def _resolved(schema: dict[str, Any]) -> dict[str, Any]:
    return _reference(schema[STANDS_FOR]) if STANDS_FOR in schema else schema


def _reference(name: str) -> JsonSchemaValue:
    return {"$ref": _SCHEMAS + name}


@cache
def _definitions() -> dict[str, Any]:
    connections = [connector_class(kind).connection_options for kind in connector_types()]
    formats = [format_class(kind) for kind in format_types()]
    sources = list(_by_connector("Source", source_model))
    steps: list[type[BaseModel]] = [*_by_connector("Step", step_model), ControlStep]
    models: list[type[BaseModel]] = [
        Error,
        Job,
        Email,
        *connections,
        *formats,
        *sources,
        *steps,
        *ACTIONS.values(),
    ]
    references, found = models_json_schema(
        [(model, "validation") for model in models],
        ref_template=_SCHEMAS + "{model}",
        schema_generator=_AsWritten,
    )

    def any_of(choices: Iterable[type[BaseModel]], *required: str) -> JsonSchemaValue:
        return {"anyOf": [references[model, "validation"] for model in choices], "required": list(required)}

    schemas: dict[str, Any] = json.loads(json.dumps(found["$defs"]), object_hook=_as_validated)
    return schemas | {
        "Secret": _SECRET,
        "Connection": any_of(connections, "type"),
        "Step": any_of(steps, "name"),
        # These stand in a job for whichever model its connection or its `type` chooses.
        BaseStep.__name__: _reference("Step"),
        JobSource.__name__: any_of(sources, "connection"),
        Format.__name__: any_of(formats, "type"),
    }


def _by_connector(use: str, model_of: Callable[[Any], type[BaseModel]]) -> Iterator[type[BaseModel]]:
    for kind in connector_types():
        with suppress(ValueError):  # it cannot serve as that
            yield create_model(f"{kind.capitalize()}Job{use}", __base__=model_of(connector_class(kind)))


def _as_validated(schema: dict[str, Any]) -> dict[str, Any]:
    """Two marks that the forms go by mean something else in JSON Schema."""
    if schema.get("format") == "password":
        return {key: schema[key] for key in ("title", "description") if key in schema} | _reference("Secret")
    if schema.get("format") == "duration":
        del schema["format"]
        schema["examples"] = ["30s", "5m", "2h", "7d"]
    return schema
