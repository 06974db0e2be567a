"""The commands and their options."""

from argparse import SUPPRESS, ArgumentParser


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="datastation",
        description="Sends rows from iMIS, SQL or files to HTTP, files or SFTP, and only those that changed.",
        epilog="Exit status: 0 done, 1 failed, 2 bad command or definition, 3 partial.",
    )
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(handler=handler)
        return added

    demo = command("demo", "demo:demo", "Run sample jobs on a sample association, then serve the app.")
    demo.add_argument("--no-serve", action="store_true", help="stop after the runs")

    command("serve", "serve:serve", "Run the web app, the scheduler and the runner.")
    command("pause", "serve:pause", "Keep all schedules from starting runs.")
    command("resume", "serve:resume", "Let schedules start runs again, from now on.")

    apply = command("apply", "definitions:apply", "Create or update what a TOML file names, all or nothing.")
    apply.add_argument("file", metavar="FILE")
    apply.add_argument("--dry-run", action="store_true", help="check it and save nothing")
    apply.add_argument(
        "--hashes", choices=["keep", "reset"], help="for steps whose key, address or path changes"
    )

    command("export", "definitions:export", "Print all definitions as TOML, without secrets.")
    test = command("test", "connections:test", "Try a connection, once. Success ends a sign-in pause.")
    test.add_argument("connection", metavar="CONNECTION")
    _run_options(command("run", "run:run", "Run a job now, in the foreground."))

    cancel = command("cancel", "run:cancel", "Cancel runs that are queued or running.")
    cancel.add_argument("runs", metavar="RUN", type=int, nargs="+")

    history = command("history", "history:history", "List runs, newest first.")
    history.add_argument("job", metavar="JOB", nargs="?")
    history.add_argument("--json", action="store_true", help="print a JSON array")
    history.add_argument("--limit", type=int, metavar="N", help="only the newest N")
    history.add_argument("--run", type=int, metavar="RUN", help="one run in full, with its log")

    _hashes_actions(command("hashes", "hashes:show", "Look at a job's hashes, or edit them."))

    presets = command("presets", "presets:show", "List the presets, or print one as TOML to edit and apply.")
    presets.add_argument("name", metavar="NAME", nargs="?")

    _users_actions(command("users", "users:show", "List, add, change or remove the web app's users."))

    cron = command("cron", "cron:cron", "Show a Quartz crontab in words, with its next times.")
    cron.add_argument("expression", metavar="EXPRESSION")
    cron.add_argument("--timezone", metavar="ZONE", help="default: the installation's")
    cron.add_argument("--count", type=int, default=5, metavar="N")
    return top


def _run_options(run: ArgumentParser) -> None:
    run.add_argument("job", metavar="JOB")
    run.add_argument("--json", action="store_true", help="print the result as JSON")
    run.add_argument(
        "--dry-run", action="store_true", help="show the counts and first payload; change nothing"
    )
    run.add_argument("--input", action="append", default=[], metavar="NAME=VALUE", help="may be repeated")
    run.add_argument("--allow-removals", action="store_true", help="release what an earlier run held")


def _users_actions(users: ArgumentParser) -> None:
    actions = users.add_subparsers(title="actions", metavar="ACTION")
    actions.add_parser("list", help="List them.")

    def action(name: str, summary: str) -> ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary)
        added.set_defaults(handler=f"users:{name}")
        added.add_argument("name", metavar="NAME")
        return added

    roles = ["viewer", "operator", "admin"]
    add = action("add", "Add a user.")
    add.add_argument("--role", choices=roles, default="viewer", help="default: viewer")
    for asking in (add, action("password", "Set a new password, which also lifts a lock-out.")):
        asking.add_argument("--password-stdin", action="store_true", help="read it from standard input")
    action("role", "Give a user another role.").add_argument("role", choices=roles)
    action("remove", "Remove a user.")


def _hashes_actions(hashes: ArgumentParser) -> None:
    hashes.add_argument("job", metavar="JOB")
    hashes.add_argument("--step", metavar="NAME", help="only this step")
    actions = hashes.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, summary: str, keys: str | None = None) -> ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary)
        added.set_defaults(handler=f"hashes:{name}")
        added.add_argument("--step", metavar="NAME", default=SUPPRESS, help="only this step")
        if keys:
            added.add_argument("key", metavar="KEY", nargs=keys, help="one for each key column")
        return added

    action("show", "Counts; or one record's state, with exit status 1 if it has no hash.", "*")
    action("delete", "Forget one record's hash, so that it is sent again.", "+")
    reset = action("reset", "Forget them all, so that every row is sent again.")
    reset.add_argument("--yes", action="store_true", help="confirm it")
    reset.add_argument("--all-steps", action="store_true", help="where several steps have hashes")
    seed = action("seed", "Record today's rows as sent, without sending them.")
    seed.add_argument("--from", dest="file", metavar="FILE", help="only the keys in this file, one a line")
    action("dismiss", "Leave a rejected record alone until its values change.", "+")
    action("arrived", "Say that one record in doubt, or all of them, did arrive.", "*")
    action("resend", "Have one record in doubt, or all of them, sent again.", "*")
