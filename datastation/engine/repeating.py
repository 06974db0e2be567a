"""Takes a step once, for each item of a list, or until a condition holds."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import polars as pl

from datastation.contracts.errors import Failure
from datastation.contracts.templates import evaluate
from datastation.definitions.steps import MOST_TIMES, BaseStep
from datastation.engine.outputs import LARGEST
from datastation.engine.reading import SourceRead
from datastation.engine.results import counted
from datastation.engine.run import Run
from datastation.rows.columns import find_column
from datastation.rows.values import template_rows

_MOST_ITEMS = 1000  # unless max_times says otherwise


def repeat(run: Run, step: BaseStep, read: SourceRead | None, once: Callable[[], None]) -> None:
    """A dry run takes only the first turn."""
    if step.for_each:
        _for_each(run, step, _items(run, step, read), once)
    elif step.until:
        _until(run, step, once)
    else:
        once()


def _until(run: Run, step: BaseStep, once: Callable[[], None]) -> None:
    assert step.until and step.max_times
    for turn in range(1, step.max_times + 1):
        if turn > 1:
            run.stop.sleep(step.repeat_delay.total_seconds())
        run.turns[step.name] = {"turn": turn}
        once()
        if run.dry or evaluate(step.until, run.scope_after(step)):
            return
    raise Failure(
        f"After {counted(step.max_times, 'time')}, {step.until!r} still does not hold. "
        "Raise max_times or repeat_delay if it needs longer."
    )


def _items(run: Run, step: BaseStep, read: SourceRead | None) -> list[Any]:
    assert step.for_each
    given = evaluate(step.for_each, run.scope() | ({"source": _Columns(read)} if read else {}))
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise Failure(f"for_each must give a list, such as ['east', 'west']; {step.for_each!r} does not.")
    most = step.max_times or _MOST_ITEMS
    items = list(islice(given, most + 1))
    if len(items) > most:
        raise Failure(
            f"for_each gives more than {counted(most, 'item')}, so none was taken. Raise max_times."
        )
    return items


def _for_each(run: Run, step: BaseStep, items: list[Any], once: Callable[[], None]) -> None:
    result, log = run.results[step.name], run.journal.log(step.name)
    done_before = Counter(result.items_done)  # by the run that this one retries
    each: list[Any] | None = result.outputs.get("each", [])
    log.info(f"Repeating for {counted(len(items), 'item')}.")
    for turn, item in enumerate(items[:1] if run.dry else items, 1):
        run.stop.check()
        mark = hashlib.sha256(repr(item).encode()).hexdigest()[:16]
        if done_before[mark]:
            done_before[mark] -= 1
            continue
        run.turns[step.name], result.outputs = {"item": item, "turn": turn}, {}
        shortfalls = len(result.shortfalls)
        try:
            once()
            if len(result.shortfalls) == shortfalls:
                result.items_done.append(mark)
            each = None if each is None else [*each, result.outputs]
        except Failure:
            log.warning(f"Stopped at item {turn:,} of {len(items):,}: {str(item)[:200]}")
            raise
        finally:
            if each is not None and any(each) and len(repr(each)) > LARGEST:
                log.warning(
                    f"The items' outputs take more than {LARGEST >> 10} KB; only the last's are kept."
                )
                each = None
            result.outputs = result.outputs | ({} if each is None else {"each": each})


class _Columns(Mapping[str, list[Any]]):
    """`source` in a `for_each`: each column's values, once each and without null, in the source's order."""

    def __init__(self, read: SourceRead) -> None:
        self._read = read

    def __iter__(self) -> Iterator[str]:
        return (column.name for column in self._read.columns)

    def __len__(self) -> int:
        return len(self._read.columns)

    def __contains__(self, name: object) -> bool:
        return self._read.guessed or find_column(self._read.columns, str(name)) is not None

    def __getitem__(self, name: str) -> list[Any]:
        if (column := find_column(self._read.columns, name)) is None:
            if name in self:
                return []  # there are no rows, and so no sure names
            raise KeyError(name)
        if self._read.doubt:
            raise Failure(self._read.doubt)
        values = pl.Series(column.name, dtype=pl.String)
        for batch in self._read.every_row():
            values = pl.concat([values, batch.get_column(column.name).drop_nulls()]).unique(
                maintain_order=True
            )
            if len(values) > MOST_TIMES:
                raise Failure(f"the column '{column.name}' has more than {MOST_TIMES:,} different values")
        return [row[column.name] for row in template_rows(values.to_frame(), [column])]
