"""One step of a job at a time."""

from typing import Any

from sqlalchemy import Row

from datastation.api import scope
from datastation.api.current import store, who
from datastation.api.routing import Routes
from datastation.api.saving import Applied, Saving, job_edit, refuse_placeholders
from datastation.api.shapes import Rename, StepDocument, Switch
from datastation.contracts.errors import nearest
from datastation.contracts.options import Options
from datastation.contracts.validation import Invalid
from datastation.operations.editing import Edit, editing
from datastation.operations.lookup import NotFound
from datastation.store.sealing import without_secrets

routes = Routes("Steps")


class StepToSave(Options):
    definition: StepDocument


def _steps(job: Row[Any], needed: str | None = None) -> dict[str, dict[str, Any]]:
    steps = {step["name"]: step for step in without_secrets(job.document).get("steps", [])}
    if needed is not None and needed not in steps:
        raise NotFound(f"The job '{job.name}' has no step '{needed}'. {nearest(needed, steps)}")
    return steps


def _save(edit: Edit, job: Row[Any], steps: dict[str, dict[str, Any]]) -> None:
    edit.save_job(job.name, without_secrets(job.document) | {"steps": list(steps.values())})


@routes.at("PUT /jobs/<job>/steps/<step>", "admin", errors=(409,))
def save_step(job: str, step: str, body: StepToSave, query: Saving) -> Applied:
    """Replace a step, or add it after the others. The revision is the job's."""
    if body.definition.get("name", step) != step:
        raise Invalid(
            [(("definition", "name"), "this must be the name in the address. To rename, use /rename.")]
        )
    refuse_placeholders(body.definition, "definition")
    with job_edit(job, query) as (edit, row):
        _save(edit, row, _steps(row) | {step: {"name": step, **body.definition}})
    return Applied.model_validate(edit)


@routes.at("PUT /jobs/<job>/steps/<step>/switch", "admin")
def switch_step(job: str, step: str, body: Switch) -> None:
    """Switch a step on or off. One that was off catches up."""
    with editing(store, who()) as edit:
        _steps(scope.job(job), step)
        edit.switch_step(job, step, on=body.on)


@routes.at("POST /jobs/<job>/steps/<step>/rename", "admin", errors=(409,))
def rename_step(job: str, step: str, body: Rename, query: Saving) -> Applied:
    """Rename a step. It keeps its hashes and secrets."""
    with job_edit(job, query) as (edit, row):
        steps = _steps(row, step)
        steps[step]["name"] = body.name
        edit.rename_step(job, step, body.name)
        _save(edit, row, steps)
    return Applied.model_validate(edit)


@routes.at("DELETE /jobs/<job>/steps/<step>", "admin", errors=(409,))
def delete_step(job: str, step: str, query: Saving) -> Applied:
    """Delete a step. If it has hashes, `hashes` must say what becomes of them."""
    with job_edit(job, query) as (edit, row):
        steps = _steps(row, step)
        del steps[step]
        _save(edit, row, steps)
    return Applied.model_validate(edit)
