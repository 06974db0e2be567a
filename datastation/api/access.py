"""Which token is asking, and whether it may. Cookies count for nothing here."""

from flask import abort, g, request

from datastation.api.current import bearer, can, store
from datastation.operations.tokens import bearer_of
from datastation.operations.users import Role


def require(least: Role) -> None:
    given = request.authorization
    if given is None or given.type != "bearer" or not given.token:
        abort(
            401,
            "Send a token, in the header Authorization: Bearer TOKEN. `datastation tokens add` makes one.",
        )
    g.bearer = bearer_of(store, given.token)
    if g.bearer is None:
        abort(401, "This token is not known. It may have been revoked.")
    if not can(least):
        abort(403, f"This needs the role {least}, and the token's is {bearer.role}.")
    if least == "admin" and bearer.apps is not None:
        abort(403, "This needs a token that is not confined to apps.")
