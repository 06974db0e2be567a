"""The database URLs of a confined app: a named server, its own password, and settings known to be harmless.

Drivers have settings that read this machine's files, load its libraries or sign in as its account.
"""

import re
from collections.abc import Iterable

from sqlalchemy import URL

_SERVERS = ("postgresql", "mysql", "mariadb", "mssql", "oracle")
_WORD = r"[\w.-]*"
_SETTINGS = dict.fromkeys(
    (
        *("application_name", "channel_binding", "connect_timeout", "sslmode", "target_session_attrs"),
        *("charset", "ssl_mode", "ssl_verify_cert", "ssl_verify_identity", "service_name"),
        *("applicationintent", "encrypt", "multisubnetfailover", "trustservercertificate"),
    ),
    _WORD,
) | {"driver": r"ODBC Driver \d+ for SQL Server|FreeTDS", "sslrootcert": "system"}


def problem_with_settings(names: Iterable[str]) -> str | None:
    refused = next((name for name in names if name.lower() not in _SETTINGS), None)
    return None if refused is None else _not_allowed(refused)


def problem_with_server(url: URL, *, has_password: bool) -> str | None:
    if url.get_backend_name() not in _SERVERS:
        return f"a confined app can use sqlite, {', '.join(_SERVERS)}, and no other database."
    for name, values in url.normalized_query.items():
        allowed = _SETTINGS.get(name.lower())
        if not allowed or not all(re.fullmatch(allowed, value) for value in values):
            return _not_allowed(name)
    # Without a driver, ODBC takes the host for one of this machine's data sources.
    names_source = url.drivername in ("mssql", "mssql+pyodbc") and "driver" not in url.query
    if names_source or not re.fullmatch(r"\w[\w.:\\-]*|::1", url.host or ""):
        return "a confined app's URL must name its server, and for SQL Server its driver."
    if not (url.username and has_password):
        return "a confined app signs in to a database with a user name and a password. Give both."
    if re.search(r"[;={}]|://", f"{url.username} {url.database or ''}"):
        return "a confined app's user and database cannot have ; = { or } in their names."
    return None


def _not_allowed(setting: str) -> str:
    return f"a confined app cannot have this '{setting}' in a database URL. Take it out."
