"""Labels for the choices whose values do not speak for themselves."""

_BY_OPTION = {
    "when": {
        "success": "If nothing has failed",
        "failure": "If something has failed",
        "always": "Always",
        "errors": "Errors Only",
    },
    "security": {
        "starttls": "STARTTLS",
        "tls": "TLS from the start",
        "explicit": "Explicit TLS (FTPES)",
        "implicit": "Implicit TLS (FTPS)",
        "none": "None: not encrypted",
    },
    "first_run": {"send": "Send all rows", "seed": "Mark them as sent"},
    "in_doubt": {"resend": "Send them again", "ask": "Wait for a person to say"},
    "on_reject": {"skip": "Send the other rows", "fail": "Send none, and fail"},
    "if_exists": {"replace": "Replace it", "append": "Add to its end", "wait": "Wait until it is gone"},
    "line_end": {"crlf": "CRLF (Windows)", "lf": "LF (Unix)", "cr": "CR"},
    "quoting": {"minimal": "Only where needed", "all": "Every value", "text": "All text", "none": "Never"},
}
_ANYWHERE = {"csv": "CSV", "json": "JSON", "jsonl": "JSON Lines", "xml": "XML", "xlsx": "Excel (xlsx)"}


def label_of(key: str, value: object) -> str:
    text = str(value)
    return _BY_OPTION.get(key, {}).get(text) or _ANYWHERE.get(text) or text.replace("_", " ").capitalize()
