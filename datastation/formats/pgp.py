"""PGP encryption and signing of a finished file."""

from datastation.contracts.options import Options, option


class Pgp(Options):
    public_key: str | None = option(None, "Partner's public key", "The key's text.", multiline=True)
    armor: bool = option(False, "ASCII armor", "Writes text in place of binary.", advanced=True)
