"""The name and number of a step's next file."""

from pathlib import PurePosixPath
from typing import Any

from datastation.contracts.connector import Scope
from datastation.contracts.errors import Failure
from datastation.contracts.templates import RunNumber, render
from datastation.definitions.steps import Step
from datastation.ledger.ledger import Ledger


def file_path(template: str, scope: Scope) -> str:
    path = render(template, scope, "file").replace("\\", "/")
    rooted_by_a_value = path.startswith("/") and not template.startswith(("/", "\\"))
    if ".." in path.split("/") or rooted_by_a_value:
        raise Failure(f"The path '{path}' leads out of the connection's folder. Write one that stays inside.")
    if path.rpartition("/")[2] in ("", "."):
        raise Failure(f"The path '{path}' names no file. End it with a file's name, such as members.csv.")
    return str(PurePosixPath(path))


def number_in_names(run_id: int, ledger: Ledger) -> int:
    """The run's id, unless a later run overtook it in the queue: name order must stay time order."""
    last_run, last_number = ledger.memory.get("numbered", (0, 0))
    return int(last_number if last_run == run_id else max(run_id, last_number + 1))


def file_scope(step: Step, scope: Scope, ledger: Ledger, part: int) -> dict[str, Any]:
    """Adds to `file`, whose `name` stays that of a dropped file if there is one.

    Its `sequence` is used up only by a delivery, so the numbers have no gaps.
    """
    dropped = scope.get("file", {})
    file: dict[str, Any] = {"sequence": ledger.memory.get("sequence", 0) + 1, "part": part}
    if step.to_files:
        run = scope["run"] | {"id": RunNumber(number_in_names(scope["run"]["id"], ledger))}
        file["path"] = file_path(step.place(), {**scope, "run": run, "file": file | dropped})
        file["name"] = PurePosixPath(file["path"]).name
    else:
        file["name"] = step.name + (step.row_format.extension if step.row_format else "")
    return {**scope, "file": file | {"sent_as": file["name"]} | dropped}
