"""An alert as Slack and Teams take it. Its words go only into elements that know no markup."""

from html import escape
from typing import Any

from datastation.service.alerts.notices import Notice, first_of

_LONGEST = 3000  # characters in one of Slack's text objects
_TEAMS_COLOURS = {"good": "Good", "warning": "Warning", "bad": "Attention", "neutral": "Default"}


def _paragraphs(notice: Notice) -> list[list[str]]:
    facts = [f"{name}: {value}" for name, value in notice.facts]
    lists = [[f"{heading}:", *first_of(lines)] for heading, lines in notice.lists]
    return [lines for lines in ([notice.cause], notice.notes, facts, *lists) if any(lines)]


def _for_slack(text: str) -> str:
    """Slack reads a mention or a link in angle brackets."""
    escaped = escape(text, quote=False)
    return escaped if len(escaped) <= _LONGEST else escaped[: _LONGEST - 1].rsplit("&", 1)[0] + "…"


def _slack(notice: Notice) -> dict[str, Any]:
    def plain(text: str) -> dict[str, Any]:
        return {"type": "plain_text", "text": text, "emoji": False}

    link = {"type": "mrkdwn", "text": f"<{_for_slack(notice.link)}|{notice.link_text}>", "verbatim": True}
    texts = [*(plain(_for_slack("\n".join(lines))) for lines in _paragraphs(notice)), link]
    return {
        "text": _for_slack(notice.subject),  # for notifications
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            {"type": "header", "text": plain(_for_slack(notice.subject)[:150])},
            *({"type": "section", "text": text} for text in texts),
        ],
    }


def _teams(notice: Notice) -> dict[str, Any]:
    def line(text: str, spacing: str, **style: str) -> dict[str, Any]:
        # A TextBlock would read Markdown; a TextRun does not.
        run = {"type": "TextRun", "text": text, **style}
        return {"type": "RichTextBlock", "spacing": spacing, "inlines": [run]}

    body = [line(notice.subject, "None", size="Large", weight="Bolder", color=_TEAMS_COLOURS[notice.tone])]
    for lines in _paragraphs(notice):
        body += [line(text, "None" if position else "Medium") for position, text in enumerate(lines)]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
        "actions": [{"type": "Action.OpenUrl", "title": notice.link_text, "url": notice.link}],
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}


PAYLOADS = {"slack": _slack, "teams": _teams}
