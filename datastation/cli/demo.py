"""`demo`."""

import secrets
from argparse import Namespace

from datastation.cli.common import print_table
from datastation.contracts.errors import Failure
from datastation.demo.sample import Sample, sample_installation
from datastation.operations.runs import run_now
from datastation.settings import load_settings

_EDITED = 3


def demo(args: Namespace) -> int:
    with sample_installation(load_settings()) as sample:
        _show_two_nights(sample)
        if not args.no_serve:
            _serve(sample)
    return 0


def _show_two_nights(sample: Sample) -> None:
    print(f"A made-up association of {len(sample.association.members):,} members, behind an iMIS simulator.")
    print("\nFirst run: every row is new.\n")
    _run_all(sample)
    edited = sample.association.edit_members(_EDITED)
    sample.crm.rows.clear()
    print(f"\nMembers {', '.join(edited)} renew. Second run: only what changed is sent.\n")
    _run_all(sample)
    received = sorted(row["ID"] for row in sample.crm.rows.get("/contacts", ()))
    home = sample.store.settings.home
    print(f"\nThe CRM received members {', '.join(received)}.")
    print(f"The files are in {home / 'files' / 'exports'}.")
    print(f"For its history, hashes and definitions, set DATASTATION_HOME={home}")


def _serve(sample: Sample) -> None:
    from datastation.cli.serve import serve_until_stopped
    from datastation.operations import users

    password = secrets.token_urlsafe(9)
    users.add(sample.store, "demo", "demo", "admin", password)
    print(f"\nSign in as demo with the password {password}\nCtrl-C ends the demo.")
    serve_until_stopped(sample.store)


def _run_all(sample: Sample) -> None:
    runs = [run_now(sample.store, job, "demo") for job in sample.jobs]
    print_table(
        ("Job", "Step", "Status", "Read", "Sent", "Unchanged"),
        [
            (run.job, step["name"], step["status"], run.rows_read, step["sent"], step["unchanged"])
            for run in runs
            for step in run.steps
        ],
    )
    if errors := [run.error for run in runs if run.error]:
        raise Failure(errors[0])
