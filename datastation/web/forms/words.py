"""Labels for the choices and options whose names in TOML do not speak for themselves."""

import re

from datastation.definitions.jobs import Job
from datastation.definitions.steps import FileStep
from datastation.formats.base import Format
from datastation.web.forms.declared import options_of

_TITLES = {key: each.title for model in (Job, FileStep, Format) for key, each in options_of(model).items()}
_KEY = re.compile(r"(?<= )[a-z]+(?:_[a-z]+)+(?=[ .,;]|$)")  # a user's own names come in quotes

_BY_OPTION = {
    "when": {
        "success": "If nothing has failed",
        "failure": "If something has failed",
        "always": "Always",
        "errors": "Errors Only",
    },
    "security": {
        "starttls": "STARTTLS",
        "tls": "TLS from the start",
        "explicit": "Explicit TLS (FTPES)",
        "implicit": "Implicit TLS (FTPS)",
        "none": "None: not encrypted",
    },
    "first_run": {"send": "Send all rows", "seed": "Mark them as sent"},
    "in_doubt": {"resend": "Send them again", "ask": "Wait for a person to say"},
    "on_reject": {"skip": "Send the other rows", "fail": "Send none, and fail"},
    "if_exists": {"replace": "Replace it", "append": "Add to its end", "wait": "Wait until it is gone"},
    "line_end": {"crlf": "CRLF (Windows)", "lf": "LF (Unix)", "cr": "CR"},
    "quoting": {"minimal": "Only where needed", "all": "Every value", "text": "All text", "none": "Never"},
}
_ANYWHERE = {"csv": "CSV", "json": "JSON", "jsonl": "JSON Lines", "xml": "XML", "xlsx": "Excel (xlsx)"}


def label_of(key: str, value: object) -> str:
    text = str(value)
    return _BY_OPTION.get(key, {}).get(text) or _ANYWHERE.get(text) or text.replace("_", " ").capitalize()


def with_titles(message: str) -> str:
    """Names options as the forms do: per_row becomes “One request a row”."""
    return _KEY.sub(lambda key: f"“{_TITLES[key[0]]}”" if key[0] in _TITLES else key[0], message)
