"""`apply` and `export`."""

from argparse import Namespace
from pathlib import Path

from datastation.cli.common import open_store, tell, who
from datastation.contracts.errors import DefinitionError
from datastation.contracts.validation import read_toml
from datastation.operations import documents


def apply(args: Namespace) -> int:
    document = read_toml(Path(args.file))
    with open_store() as store:
        try:
            edit = documents.apply(store, document, who(), args.hashes, dry_run=args.dry_run)
        except DefinitionError as error:
            raise DefinitionError(f"{args.file}: {error}\nNothing was applied.") from None
    print("\n".join(edit.changes))
    for warning in edit.warnings:
        tell(f"Warning: {warning}")
    if args.dry_run:
        print("Dry run: nothing was saved.")
    return 0


def export(args: Namespace) -> int:
    from datastation.definitions.toml import to_toml

    with open_store() as store:
        print(to_toml(documents.export(store)), end="")
    return 0
