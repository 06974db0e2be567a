"""What the config file says of access: what an app may use, and who signs in through a provider."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator

from datastation.contracts.options import REQUIRED, Options, option
from datastation.contracts.secrets import Secret

Role = Literal["viewer", "operator", "admin"]


class Allowance(Options):
    """What a confined app's jobs and connections may use of the machine, besides the app's own folder."""

    file_roots: list[str] = option([], "File roots", "More folders that the app may use.")
    variables: list[str] = option([], "Variables", "The environment variables that its secrets may name.")
    scripts: list[str] = option([], "Scripts", "Those under [scripts] that its jobs may run.")
    queues: list[str] = option(["default"], "Queues", "The queues that its jobs may name.")


def _issuer(address: str) -> str:
    if not re.fullmatch(r"(https://[^\s/?#]+|http://(localhost|127\.0\.0\.1)(:\d+)?)(/[^\s?#]*)?", address):
        raise ValueError("write the provider's address from https:// on, without a ? or #")
    return address


class Rule(Options):
    value: str = option(REQUIRED, "Value", "The group, or other value of the claim.", min_length=1)
    role: Role = option(REQUIRED, "Role", "The role of those who have it.")
    apps: list[str] | None = option(
        None, "Apps", "The only apps that they reach. Without it, the whole installation.", min_length=1
    )


class OpenId(Options):
    issuer: Annotated[str, AfterValidator(_issuer)] = option(
        REQUIRED, "Issuer", "The provider's address, exactly as it writes it in its tokens."
    )
    client_id: str = option(REQUIRED, "Client ID", "DataStation's ID at the provider.", min_length=1)
    client_secret: Secret = option(REQUIRED, "Client secret", "The secret that goes with the ID.")
    title: str = option("single sign-on", "Title", "Follows “Sign in with” on the button.")
    scopes: list[str] = option(["email", "profile"], "Scopes", "Asked for besides openid.")
    claim: str = option("groups", "Claim", "The claim of the ID token that the rules look at.")
    rules: list[Rule] = option([], "Rules", "Who may sign in, by the claim. With none, nobody.")
    by_email: bool = option(
        False,
        "Users by e-mail",
        "Also let in a user whose name is an address that the provider has verified.",
    )
    passwords: bool = option(True, "Passwords", "Whether people can still sign in with a password.")
