"""Declares a route from its function: the role, the `body` and `query` that it takes, and what it gives."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, get_type_hints

from apiflask import APIBlueprint, EmptySchema, FileSchema
from werkzeug import Response

from datastation.api import access
from datastation.api.errors import MEANINGS
from datastation.operations.users import Role

F = TypeVar("F", bound=Callable[..., Any])
_OF_ANY_ROUTE = (400, 401, 403, 422, 503)


class Routes(APIBlueprint):
    def __init__(self, subject: str, prefix: str = "/api") -> None:
        super().__init__(subject.lower(), __name__, tag=subject, url_prefix=prefix)

    def at(
        self, address: str, least: Role, status: int = 200, errors: tuple[int, ...] = (), file: str = ""
    ) -> Callable[[F], F]:
        """`address` is a method and a path. `file` is the content type of a route that gives no JSON."""
        method, path = address.split()

        def declare(function: F) -> F:
            hints = get_type_hints(function)
            view = self._giving(hints["return"], status, file)(function)
            for name, location in (("body", "json"), ("query", "query")):
                if name in hints:
                    view = self.input(hints[name], location=location, arg_name=name)(view)
            summary, *details = re.split(r"(?<=\.)\s+", function.__doc__ or "", maxsplit=1)
            view = self.doc(
                operation_id=function.__name__,
                summary=summary,
                description=" ".join([*"".join(details).split(), f"Needs the role {least}."]),
                responses={code: MEANINGS[code] for code in sorted({*_OF_ANY_ROUTE, *errors})},
                security="token",
                extensions={"x-least-role": least},
            )(view)
            self.add_url_rule(path, view_func=_guarded(view, least), methods=[method])
            return function

        return declare

    def _giving(self, result: Any, status: int, file: str) -> Callable[[Any], Any]:
        if result is Response:
            return self.output(FileSchema(), content_type=file)
        if result is type(None):
            return self.output(EmptySchema, 204, description="Done")
        return self.output(result, status)


def _guarded(view: Callable[..., Any], least: Role) -> Callable[..., Any]:
    """Outermost, so that nothing is parsed for a stranger."""

    @wraps(view)
    def guarded(**names: Any) -> Any:
        access.require(least)
        return view(**names)

    return guarded
