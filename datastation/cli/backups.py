"""`backup`, `restore` and `import`."""

from argparse import Namespace
from pathlib import Path

from datastation.cli.common import open_store, tell, who
from datastation.operations.backups import installation
from datastation.operations.history import instant
from datastation.operations.keys import key_trouble


def backup(args: Namespace) -> int:
    with open_store() as store:
        installation.back_up(store, Path(args.file), who())
    print(f"Backed up to {args.file}. The secret key is not in it: keep a copy of that in another place.")
    return 0


def restore(args: Namespace) -> int:
    with open_store() as store:
        made = installation.restore(
            store, Path(args.file), who(), replace=args.replace, doubt=args.doubt_hashes
        )
        trouble = key_trouble(store)
    print(f"Restored the backup of {instant(made)}. All schedules are paused until `datastation resume`.")
    if args.doubt_hashes:
        print("All hashes are in doubt, so every row goes again.")
    else:
        print(
            "If a job has run since then, its destination may differ from its hashes. Mark those in doubt with "
            "`datastation hashes JOB doubt`, or all by restoring again with --replace --doubt-hashes."
        )
    if trouble:
        tell(trouble)
    return 3 if trouble else 0


def import_app(args: Namespace) -> int:
    from datastation.operations.backups import apps

    with open_store() as store:
        edit = apps.import_app(store, Path(args.file), who(), share_connections=args.share_connections)
    print("\n".join(edit.changes))
    for warning in edit.warnings:
        tell(f"Warning: {warning}")
    print("The jobs are switched off. Enter their secrets, then switch them on.")
    return 0
