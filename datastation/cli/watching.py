"""Shows a run on standard error: its log, and on a terminal a progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from datastation.cli.common import printable, tell
from datastation.engine.journal import Listener, Progress


def _line(level: str, step: str | None, message: str) -> str:
    label = f"{level.capitalize()}: " if level in ("warning", "error") else ""
    return f"{label}{f'{step}: ' if step else ''}{message}"


@contextmanager
def watching() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield Listener(on_line=lambda *line: tell(_line(*line)))
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,} rows"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        tasks = {"starting": bar.add_task("starting", total=None)}

        def advance(now: Progress) -> None:
            if now.activity not in tasks:
                bar.remove_task(tasks.popitem()[1])
                tasks[now.activity] = bar.add_task(now.activity, total=now.total)
            bar.update(tasks[now.activity], completed=now.done)

        yield Listener(lambda *line: bar.console.out(printable(_line(*line)), highlight=False), advance)
