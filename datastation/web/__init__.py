"""The admin web app."""

from datastation.web.app import create_app
from datastation.web.serving import waitress_options, welcome

__all__ = ["create_app", "waitress_options", "welcome"]
