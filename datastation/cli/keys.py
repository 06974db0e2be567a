"""`key`."""

from argparse import Namespace

from datastation.cli.common import open_store, who
from datastation.contracts.errors import DefinitionError
from datastation.operations import keys
from datastation.store.vault import KEY_FILE, KEY_VARIABLE, new_key


def new(args: Namespace) -> int:
    print(new_key().decode())
    return 0


def rotate(args: Namespace) -> int:
    with open_store() as store:
        rotation = keys.rotate(store, who())
    print(f"Secrets sealed with the new key: {rotation.secrets:,}.")
    if rotation.retired:
        print(f"Keep a copy of the new {KEY_FILE}. Earlier backups need the old one: {rotation.retired}")
    else:
        print(f"Now set {KEY_VARIABLE} to the new key on every machine. Earlier backups need the old one.")
    return 0


def forget(args: Namespace) -> int:
    if not args.yes:
        raise DefinitionError(
            "This discards every saved secret, for when the key is lost for good. Add --yes."
        )
    with open_store() as store:
        count = keys.forget_secrets(store, who())
    print(f"Secrets to enter again: {count:,}. `datastation export` shows each as {{ stored = true }}.")
    return 0
