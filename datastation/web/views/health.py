"""For a monitor or a load balancer."""

from flask import current_app
from flask.typing import ResponseReturnValue

from datastation.web.access import route
from datastation.web.view import View


class Health(View):
    @route("/healthz", "anyone")
    def index(self) -> ResponseReturnValue:
        trouble = current_app.extensions["health"]()
        return f"{trouble or 'ok'}\n", 503 if trouble else 200, {"Content-Type": "text/plain; charset=utf-8"}
