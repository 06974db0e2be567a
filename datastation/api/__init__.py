"""The REST API and the metrics, for other systems. Each route is a thin call into `operations`."""

from datastation.api.app import answers, create_app

__all__ = ["answers", "create_app"]
