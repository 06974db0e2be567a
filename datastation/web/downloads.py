"""Files that pages hand out."""

import io
from typing import Any

from flask import send_file
from sqlalchemy import Row
from werkzeug import Response

from datastation.web.display import local


def attachment(data: bytes, name: str, content_type: str = "application/octet-stream") -> Response:
    """Saved and never shown, whatever it holds."""
    safe = "".join(c if c.isprintable() and c not in '\\/:*?"<>|' else "-" for c in name)
    return send_file(io.BytesIO(data), content_type, as_attachment=True, download_name=safe)


def named_after(run: Row[Any]) -> str:
    return f"{run.job}-run-{run.id}-{local(run.started or run.due):%Y-%m-%d}"
