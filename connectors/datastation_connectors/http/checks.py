"""Kinds of text that options hold, each checked when it is saved."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

from datastation.contracts.options import Duration
from datastation.contracts.templates import TemplateText, is_plain

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_OWN_HEADERS = ("content-length", "transfer-encoding", "host")


def _method(method: str) -> str:
    if not is_plain(method):
        return method
    if method.strip().upper() not in METHODS:
        raise ValueError(f"the method must be one of {', '.join(METHODS)}")
    return method.strip().upper()


def _path(path: str) -> str:
    if re.match(r"\s*\w+://", path):
        raise ValueError("write only what follows the connection's address, such as /contacts")
    return path


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("a header's name has no spaces, colons or accents; write one such as X-API-Key")
    if name.lower() in _OWN_HEADERS:
        raise ValueError(f"the header {name} is set for you; leave it out")
    return name


def _reply_expression(expression: str) -> str:
    from datastation_connectors.http import searching

    return searching.checked(expression)


def _above_zero(length: timedelta) -> timedelta:
    if not length:
        raise ValueError("a time limit must be more than zero")
    return length


Method = Annotated[TemplateText, AfterValidator(_method)]
Path = Annotated[str, AfterValidator(_path)]
PathTemplate = Annotated[TemplateText, AfterValidator(_path)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
ReplyExpression = Annotated[str, AfterValidator(_reply_expression)]
TimeLimit = Annotated[Duration, AfterValidator(_above_zero)]
