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

    if args.with_hashes:
        return _export_with_hashes(args.app, Path(args.with_hashes))
    with open_store() as store:
        print(to_toml(documents.export(store, args.app)), end="")
    return 0


def _export_with_hashes(app: str | None, path: Path) -> int:
    from datastation.operations.backups.apps import export_app

    if app is None:
        raise DefinitionError(
            "Name the app with --app. To save the whole installation, use `datastation backup`."
        )
    with open_store() as store:
        still_on = export_app(store, app, path, who())
    print(f"Exported to {path}, without secrets. `datastation import` loads it.")
    if still_on:
        tell(
            f"Warning: these jobs are on, and the file will not know what they send next: {', '.join(still_on)}."
        )
    return 0
