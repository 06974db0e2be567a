"""Whom a job tells of its runs, and when."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator

from datastation.contracts.mail import AddressText
from datastation.contracts.options import Duration, Options, option
from datastation.contracts.secrets import Secret

SOURCE_COPY = "(source)"  # the step under which a run keeps its source file


def _web_address(secret: Secret) -> Secret:
    if secret.value is not None and not re.fullmatch(r"https?://[^\s/]\S*", secret.value.strip()):
        raise ValueError("paste the whole address, from https:// on")
    return secret


def _at_least_a_second(length: timedelta) -> timedelta:
    if length < timedelta(seconds=1):
        raise ValueError('write how long the job may go without a success, such as "26h"')
    return length


SecretAddress = Annotated[Secret, AfterValidator(_web_address)]


class Alerts(Options):
    when: Literal["none", "errors", "always"] = option(
        "errors", "E-mail Alert Setting", "Errors are runs that end failed or partial."
    )
    to: AddressText = option("", "Addresses", "Separated by commas. Empty means the default recipients.")
    content: Literal["summary", "details"] = option(
        "summary",
        "Content",
        "A summary has the outcome, the cause and the counts. Details add rejected rows, the partner's "
        "replies and the log, which may hold members' data.",
    )
    on_start: bool = option(False, "Alert at the start", "Also send an alert as each run starts.")
    overdue_after: Annotated[Duration, AfterValidator(_at_least_a_second)] | None = option(
        None, "Overdue after", "Send an alert when the job has gone this long without a success, such as 26h."
    )
    attach_source: bool = option(
        False, "Attach the source file", "Where the job reads a file. It holds members' data.", advanced=True
    )
    attach_delivered: bool = option(
        False, "Attach the delivered files", "They hold members' data.", advanced=True
    )
    attach_rejected: bool = option(
        False, "Attach the rejected rows", "As a CSV file, each with its reason.", advanced=True
    )
    attach_profile: bool = option(
        False, "Attach the profile", "Of each profile step. It quotes some values.", advanced=True
    )
    attach_up_to: float = option(
        5, "Attachments up to (MB)", "In one mail. What does not fit is named.", advanced=True, gt=0, le=8
    )
    ping_url: SecretAddress | None = option(
        None,
        "Monitor's ping address",
        "Called at each success, and with /start and /fail added at each start and failure.",
        advanced=True,
    )
    slack_url: SecretAddress | None = option(
        None, "Slack webhook", "Alerts are also posted to this incoming webhook.", advanced=True
    )
    teams_url: SecretAddress | None = option(
        None, "Teams webhook", "Alerts are also posted to this address of a Teams workflow.", advanced=True
    )

    @property
    def attaches(self) -> bool:
        return self.attach_source or self.attach_delivered or self.attach_rejected or self.attach_profile

    @property
    def chats(self) -> list[str]:
        return [name for name, url in (("slack", self.slack_url), ("teams", self.teams_url)) if url]
