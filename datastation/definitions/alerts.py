"""Whom a job tells of its runs, and when."""

from typing import Literal

from datastation.contracts.options import Options, option


class Alerts(Options):
    when: Literal["none", "errors", "always"] = option(
        "errors", "E-mail Alert Setting", "Errors are runs that end failed or partial."
    )
    to: str = option("", "Addresses", "Separated by commas.")
