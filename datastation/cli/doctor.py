"""`doctor`."""

import json
from argparse import Namespace
from dataclasses import asdict

from datastation.cli.common import printable
from datastation.operations.doctor import examine


def doctor(args: Namespace) -> int:
    findings = []
    for finding in examine():
        findings.append(finding)
        if not args.json:
            print(printable(f"{finding.status:8}{finding.check}: {finding.message}"), flush=True)
    if args.json:
        print(json.dumps([asdict(finding) for finding in findings]))
    statuses = {finding.status for finding in findings}
    return 1 if "fault" in statuses else 3 if "warning" in statuses else 0
