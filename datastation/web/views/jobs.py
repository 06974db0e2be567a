"""Outbound Data: the job list, with Job History below it."""

from datastation.web import scope
from datastation.web.access import route
from datastation.web.view import Menu, View


class Jobs(View):
    entry = Menu("Outbound Data", "send", 10)

    @route("/", "viewer")
    def index(self) -> str:
        return self.render("jobs/index.html", jobs=scope.job_names())
