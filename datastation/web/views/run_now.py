"""Run Job Now."""

from flask import flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from datastation.contracts.errors import DefinitionError
from datastation.store.catalog import checked_inputs
from datastation.store.queue import RunRequest
from datastation.web import scope
from datastation.web.access import GET_AND_POST, route
from datastation.web.queueing import outlook, queue_once
from datastation.web.view import View, go_back


class RunNow(View):
    section = "jobs"

    @route("/jobs/<int:job_id>/run", "operator", GET_AND_POST)
    def confirm(self, job_id: int) -> ResponseReturnValue:
        job, problem = scope.job(job_id), None
        if request.method == "POST":
            fields = {name: f"input-{name}" for name in job.document.get("inputs", {})}
            typed = {name: request.form[field] for name, field in fields.items() if field in request.form}
            dry = request.form.get("mode") == "dry"
            try:
                run_id = queue_once(job, RunRequest("dry" if dry else "send", checked_inputs(job, typed)))
            except DefinitionError as error:
                problem = str(error)
            else:
                if dry or "watch" in request.form or "next" not in request.values:
                    return redirect(url_for("runs.show", run_id=run_id), 303)
                if outlook(job)["served"]:
                    flash(f"Run {run_id} of {job.name} is queued.", "success")
                else:
                    flash(f"Run {run_id} of {job.name} is queued, but no service is taking runs.", "warning")
                return go_back()
        return self.render("runs/run_now.html", job=job, outlook=outlook(job), problem=problem)
