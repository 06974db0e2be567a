"""Runs DataStation on a changing source under a seeded series of faults, and checks its promises."""

import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from tests.campaign.campaign import run_campaign

_SHOWN = 10


def main():
    parser = ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--sabotage", action="store_true", help="record hashes before delivery; it must then fail"
    )
    parser.add_argument(
        "--logs", type=Path, metavar="FOLDER", help="keep the logs, runs and deliveries there"
    )
    args = parser.parse_args()
    report = run_campaign(
        args.faults, args.seed, sabotage=args.sabotage, logs=args.logs, tell=partial(print, file=sys.stderr)
    )
    results = report.figures | {promise: len(found) for promise, found in report.breaches.items()}
    for heading, counts in (("Fault", dict(sorted(report.struck.items()))), ("Result", results)):
        print(f"| {heading} | Count |\n|---|--:|")
        print("".join(f"| {name} | {count:,} |\n" for name, count in counts.items()))
    for found in report.breaches.values():
        print("".join(f"{breach}\n" for breach in found[:_SHOWN]), end="")
    print(f"Seed {args.seed}: {'passed' if report.passed else 'FAILED'}.")
    return 0 if report.passed else 1


sys.exit(main())
