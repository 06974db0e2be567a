"""`apps` and `limit`."""

from argparse import Namespace

from sqlalchemy import true

from datastation.cli.common import open_store, print_table, who
from datastation.operations.apps import limit_app, listed_apps


def show(args: Namespace) -> int:
    with open_store() as store, store.read() as db:
        rows = [
            (app.name, app.jobs, app.running, app.queued, app.runs_at_once, "paused" if app.paused else "on")
            for app in listed_apps(db, true())
        ]
    print_table(("App", "Jobs", "Running", "Queued", "Limit", "Schedules"), rows)
    return 0


def limit(args: Namespace) -> int:
    with open_store() as store:
        limit_app(store, who(), args.app, args.runs or None)
    print(f"The app's runs start {args.runs:,} at a time." if args.runs else "The app has no limit.")
    return 0
