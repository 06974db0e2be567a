"""A step's fixed body, with its values escaped by the kind of text that it is."""

import json
import re

from datastation.contracts.connector import Scope
from datastation.contracts.errors import Failure
from datastation.contracts.templates import Landing, render
from datastation.definitions.steps import Step

_CONTENT_TYPES: dict[Landing, str] = {
    "json": "application/json",
    "xml": "application/xml",
    "form": "application/x-www-form-urlencoded",
    "text": "text/plain; charset=utf-8",
}
_STATEMENTS = re.compile(r"\{%.*?%\}|\{#.*?#\}", re.DOTALL)


def _kind(step: Step, body: str) -> Landing:
    if declared := step.declared_content_type():
        return next((kind for kind in _CONTENT_TYPES if kind in declared.lower()), "text")
    start = _STATEMENTS.sub("", body).lstrip()
    if re.match(r'\{(?!\{)|\[\s*[-\d"\[\]{]', start):
        return "json"
    return "xml" if start.startswith("<") else "text"


def fixed_body(step: Step, scope: Scope) -> tuple[bytes, str]:
    """The bytes and their content type."""
    assert step.body is not None
    kind = _kind(step, step.body)
    text = render(step.body, scope, kind)
    if kind == "json" and text:
        try:
            json.loads(text)
        except ValueError as error:
            raise Failure(f"The step's body is not valid JSON: {error}. Correct the body.") from None
    return text.encode(), _CONTENT_TYPES[kind]
