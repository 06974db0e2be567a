"""Runs a program that the config file lists: without a shell, and without DataStation's environment."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile
from typing import IO

from datastation.contracts.connector import Scope
from datastation.contracts.errors import Failure, nearest
from datastation.contracts.options import duration_text
from datastation.contracts.templates import is_plain, render
from datastation.definitions.actions import ControlStep, Script
from datastation.engine.reading import SourceRead
from datastation.engine.results import fit_to_keep
from datastation.engine.run import Run
from datastation.formats.base import Format

# Any other variable may be a secret that some connection names.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_[A-Z]+|TZ|TMPDIR|TE?MP|PATHEXT|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC"
    r"|USERNAME|USERPROFILE|(LOCAL)?APPDATA|PROGRAM(DATA|FILES)"
)
_OPTION = re.compile(r"-(?!\d+(\.\d+)?$)")
_SPECIAL_TO_CMD = re.compile(r'[&|<>^%!"()\r\n]')
_MOST_LINES, _LONGEST_LINE = 1000, 1 << 16
_TICK_SECONDS = 0.05


def run_script(run: Run, step: ControlStep, action: Script, read: SourceRead | None) -> None:
    scope, result, log = run.scope(step), run.results[step.name], run.journal.log(step.name)
    command = _command(run, action, scope)
    with TemporaryFile(dir=run.scratch) as rows:
        if action.format:
            assert read
            _write_rows(run, read, action.format, scope, rows)
        run.check_claim()
        with _started(run, action, command, rows) as process:
            out, errors = _Lines(process.stdout, log.info), _Lines(process.stderr, log.warning)
            status = _await_exit(run, process, action.timeout.total_seconds())
    for lines in (out, errors):
        lines.join(1)  # a program that it set loose may keep the pipe open
    result.outputs = {"exit_status": status, "last_line": out.last}
    if status is None:
        raise Failure(
            f"The script '{action.name}' took longer than its time-out of {duration_text(action.timeout)}, "
            "and was ended. Raise the action's `timeout` if it needs more."
        )
    if status:
        raise Failure(
            f"The script '{action.name}' ended with exit status {status}. {errors.last or out.last}".strip()
        )
    result.sent += run.rows_read if action.format else 0
    log.info(f"The script '{action.name}' succeeded.")


def _command(run: Run, action: Script, scope: Scope) -> list[str]:
    scripts = run.store.settings.scripts
    if not (command := list(scripts.get(action.name, ()))):
        raise Failure(
            f"There is no script '{action.name}' under [scripts] in the config file. "
            f"{nearest(action.name, scripts)}"
        )
    # Windows hands a batch file's arguments to its shell, whatever the caller asks.
    by_cmd = sys.platform == "win32" and command[0].lower().endswith((".bat", ".cmd"))
    for template in action.arguments:
        argument = render(template, scope)
        if "\0" in argument or (by_cmd and not is_plain(template) and _SPECIAL_TO_CMD.search(argument)):
            raise Failure(f"The argument {template!r} gives a character that the script cannot be given.")
        if _OPTION.match(argument) and not template.startswith("-") and "--" not in command:
            raise Failure(
                f"The argument {template!r} gives a value that starts with a dash, which the script would "
                'take for an option. Put the argument "--" before it, or write it as "--name={{ … }}".'
            )
        command.append(argument)
    return command


def _write_rows(run: Run, read: SourceRead, row_format: Format, scope: Scope, out: IO[bytes]) -> None:
    if read.doubt:
        raise Failure(f"{read.doubt} This script takes every row, so it was not started.")
    file = {"name": "rows" + row_format.extension, "sequence": 1, "part": 1}
    writer = row_format.writer(out, read.columns, {**scope, "file": file})
    for batch in read.every_row():
        run.stop.check()
        misfits = row_format.misfits(batch, read.columns)
        if misfits is not None and len(reasons := misfits.drop_nulls()):
            raise Failure(f"A row does not fit the format, so the script was not started. {reasons[0]}")
        writer.write(batch)
    writer.finish()
    out.seek(0)


@contextmanager
def _started(
    run: Run, action: Script, command: list[str], rows: IO[bytes]
) -> Iterator[subprocess.Popen[bytes]]:
    """Whatever the script started ends with the block."""
    with ExitStack() as held:
        lifeline = list(os.pipe()) if sys.platform == "linux" else []
        for end in lifeline:
            held.callback(os.close, end)
        try:
            process = subprocess.Popen(
                command,
                stdin=rows,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=run.store.settings.home / "files",
                env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
                start_new_session=True,
                pass_fds=lifeline[:1],
            )
        except OSError as error:
            raise Failure(
                f"The script '{action.name}' could not be started: {error.strerror}. "
                "Check its line under [scripts] in the config file."
            ) from None
        held.callback(_kill_all, process)
        if sys.platform == "linux":
            import fcntl

            # Should this process be killed, its end of the pipe closes and the kernel kills the group.
            fcntl.fcntl(lifeline[0], fcntl.F_SETOWN, -process.pid)
            fcntl.fcntl(lifeline[0], fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline[0], fcntl.F_SETFL, os.O_ASYNC)
        yield process


def _kill_all(process: subprocess.Popen[bytes]) -> None:
    import psutil

    descendants = []  # some may have left its group, and Windows has no groups
    if process.poll() is None:
        with suppress(psutil.Error):
            descendants = psutil.Process(process.pid).children(recursive=True)
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    for each in descendants:
        with suppress(psutil.Error):
            each.kill()
    process.wait()


def _await_exit(run: Run, process: subprocess.Popen[bytes], seconds: float) -> int | None:
    """None if the time ran out."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        run.stop.check()
        with suppress(subprocess.TimeoutExpired):
            return process.wait(_TICK_SECONDS)
    return None


class _Lines(threading.Thread):
    """Logs what the script writes, as it writes it."""

    def __init__(self, pipe: IO[bytes] | None, log: Callable[[str], None]) -> None:
        super().__init__(daemon=True)
        assert pipe
        self._pipe, self._log, self._last = pipe, log, ""
        self.start()

    @property
    def last(self) -> str:
        return fit_to_keep(self._last)

    def run(self) -> None:
        with self._pipe:
            pieces = iter(lambda: self._pipe.readline(_LONGEST_LINE), b"")
            lines = (piece.decode(errors="replace").rstrip() for piece in pieces)
            for number, self._last in enumerate(filter(None, lines)):
                if number < _MOST_LINES:
                    self._log(self._last)
                elif number == _MOST_LINES:
                    self._log(f"The script has written {_MOST_LINES:,} lines; the rest is not logged.")
