"""Finding things in a reply, with JMESPath."""

from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from datastation.contracts.errors import Failure


class _KeepingGaps(TreeInterpreter):
    """JMESPath drops an item that lacks the field asked for; here it stays, as None.

    Otherwise a misspelt `errors[*].emial` would read as "no errors", and one missing reason would
    move the later ones to the wrong rows.
    """

    def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        if node["type"] == "boxed":
            return [self.visit(node["field"], *args, **kwargs)]
        if not node["type"].endswith("projection"):
            return super().visit(node, *args, **kwargs)
        items, field, *condition = node["children"]
        boxing = node | {"children": [items, {"type": "boxed", "field": field}, *condition]}
        boxes = super().visit(boxing, *args, **kwargs)
        return None if boxes is None else [value for (value,) in boxes]


def checked(expression: str) -> str:
    try:
        jmespath.compile(expression)
    except (JMESPathError, RecursionError):
        raise ValueError(
            f"{expression!r} is not JMESPath. Write, for example, errors[*].email, status == 'done' "
            "or count == `0`"
        ) from None
    return expression


def search(expression: str, data: Any, *, keep_gaps: bool = False) -> Any:
    interpreter = _KeepingGaps() if keep_gaps else TreeInterpreter()
    try:
        return interpreter.visit(jmespath.compile(expression).parsed, data)
    except (ValueError, TypeError, RecursionError):
        raise Failure(  # the library's words would quote the reply
            f"The rule {expression!r} cannot be applied: it names an unknown function, or gives one "
            "a value that is missing or of the wrong kind."
        ) from None
