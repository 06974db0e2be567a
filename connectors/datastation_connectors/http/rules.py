"""A step's `reply` rules: what a successful reply says about the rows."""

from collections import defaultdict
from typing import Any

from datastation.contracts import escaping
from datastation.contracts.connector import Parcel
from datastation.contracts.errors import Failure, nearest
from datastation.rows.columns import find_column
from datastation_connectors.http.messages import Reply
from datastation_connectors.http.options import ReplyRules
from datastation_connectors.http.searching import search

_NO_REASON = "The destination rejected this row and gave no reason."


def holds(expression: str, reply: Reply) -> bool:
    """Only true is true: the text "false" or an error's message must not pass for success."""
    found = _find(expression, reply)
    if found not in (True, False):
        raise _misfit(reply, expression, "gives neither true nor false")
    return bool(found)


def key_column(key: str, parcel: Parcel) -> str:
    if column := find_column(parcel.columns, key):
        return column.name
    sent = [column.name for column in parcel.columns]
    raise Failure(f"reply.key names '{key}', which the step does not send. {nearest(key, sent)}")


def rejected_rows(rules: ReplyRules, reply: Reply, parcel: Parcel) -> dict[int, str]:
    if rules.accepted:
        return _by_position(rules.accepted, rules.reason, reply, parcel)
    if rules.rejected and rules.key:
        return _by_key(rules.rejected, rules.key, rules.reason, reply, parcel)
    return {}


def _by_position(accepted: str, reason: str | None, reply: Reply, parcel: Parcel) -> dict[int, str]:
    flags = _listed(_find(accepted, reply, keep_gaps=True))
    if len(flags) != parcel.row_count or any(flag not in (True, False) for flag in flags):
        raise _misfit(reply, accepted, f"does not give one true or false for each of {parcel.row_count} rows")
    refused = [position for position, flag in enumerate(flags) if not flag]
    reasons = _reasons(reason, reply) if refused else []
    if len(reasons) == len(flags):
        reasons = [reasons[position] for position in refused]
    return dict(zip(refused, _one_each(reasons, len(refused), reply), strict=True))


def _by_key(rejected: str, key: str, reason: str | None, reply: Reply, parcel: Parcel) -> dict[int, str]:
    found = _find(rejected, reply, keep_gaps=True)
    if found is None:
        raise _misfit(reply, rejected, "finds nothing, not even an empty list")
    if not (entries := _listed(found)):
        return {}
    sent = _SentRows(key_column(key, parcel), parcel)
    reasons: defaultdict[int, list[str]] = defaultdict(list)
    for entry, why in zip(entries, _one_each(_reasons(reason, reply), len(entries), reply), strict=True):
        for value in _listed(entry) or [None]:  # one error may name several rows
            if not (positions := sent.having(value)):
                raise _misfit(reply, rejected, f"lists an error that names no {key} that was sent")
            for position in positions:
                reasons[position].append(why)
    return {position: "; ".join(dict.fromkeys(whys)) for position, whys in reasons.items()}


class _SentRows:
    def __init__(self, column: str, parcel: Parcel) -> None:
        self._exact: defaultdict[str, list[int]] = defaultdict(list)
        self._alike: defaultdict[str, list[int]] = defaultdict(list)
        values = (value or "" for batch in parcel.rows for value in batch.get_column(column).to_list())
        for position, value in enumerate(values):
            self._exact[value].append(position)
            self._alike[value.strip().casefold()].append(position)

    def having(self, value: Any) -> list[int]:
        if value is None:
            return []
        text = escaping.text(value)
        return self._exact.get(text) or self._alike.get(text.strip().casefold(), [])


def _reasons(expression: str | None, reply: Reply) -> list[Any]:
    return _listed(_find(expression, reply, keep_gaps=True)) if expression else []


def _one_each(reasons: list[Any], count: int, reply: Reply) -> list[str]:
    """Reasons that cannot be paired with their rows are all given to each, never to the wrong one alone."""
    if len(reasons) != count:
        return _one_each([reasons], 1, reply) * count
    return [reply.quote(_words(reason)) or _NO_REASON for reason in reasons]


def _words(reason: Any) -> str:
    return "; ".join(filter(None, map(_words, reason))) if isinstance(reason, list) else escaping.text(reason)


def _listed(found: Any) -> list[Any]:
    return found if isinstance(found, list) else [found]


def _find(expression: str, reply: Reply, *, keep_gaps: bool = False) -> Any:
    if reply.data is None:
        raise _misfit(reply, expression, "needs a reply in JSON")
    try:
        return search(expression, reply.data, keep_gaps=keep_gaps)
    except Failure as fault:
        raise Failure(f"{fault} {reply}") from None


def _misfit(reply: Reply, expression: str, how: str) -> Failure:
    return Failure(f"The reply rule {expression!r} {how}, so the rows do not count as delivered. {reply}")
