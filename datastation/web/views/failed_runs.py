"""Failed runs across jobs."""

from flask import request
from sqlalchemy import func, select

from datastation.operations.attention import BAD, meant_to_deliver, needs_attention
from datastation.operations.history import runs_with_job
from datastation.store.tables import jobs, runs
from datastation.web import scope
from datastation.web.access import route
from datastation.web.current import store
from datastation.web.paging import paged
from datastation.web.view import Menu, View


class FailedRuns(View):
    entry = Menu("Failed Runs", "alert", 20)

    def count(self) -> int:
        counting = select(func.count()).join_from(runs, jobs).where(needs_attention(), scope.visible_jobs())
        with store.read() as db:
            return db.execute(counting).scalar_one()

    @route("/failed-runs", "viewer")
    def index(self) -> str:
        status = request.args.get("status") if request.args.get("status") in BAD else None
        wanted = (runs.c.status == status) & meant_to_deliver() if status else needs_attention()
        shown, page = paged(runs_with_job().where(wanted, scope.visible_jobs()))
        return self.render("runs/failed.html", runs=shown, page=page, status=status)
