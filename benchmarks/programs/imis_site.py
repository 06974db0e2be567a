"""Serves made-up members as iMIS would, until standard input closes. Prints a prompt address and a slow one.

imis_site.py VERSION ROWS LATENCY FOLDER

FOLDER gets members.csv, and pages.txt with a line for each page that is served.
"""

import csv
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

from datastation.demo.association import MEMBER_COLUMNS, Association
from datastation.demo.imis_simulator import ImisSimulator

version, rows, latency, folder = sys.argv[1:]
association = Association(int(rows))
pages = {}


class Site(ImisSimulator):
    """Builds each page once, so that the reader is timed and not the simulator."""

    latency = 0.0

    def answer(self, request):
        if not request.argument("QueryName"):
            return super().answer(request)
        key = request.path, request.argument("offset"), request.argument("limit")
        if key not in pages:
            pages[key] = super().answer(request)
        if pages[key].status == 200:
            with Path(folder, "pages.txt").open("a") as log:
                print(f"{request.path}?{urlencode(request.arguments)}", file=log)
        time.sleep(self.latency)
        return pages[key]


with Path(folder, "members.csv").open("w", newline="", encoding="utf-8") as file:
    writer = csv.DictWriter(file, MEMBER_COLUMNS)
    writer.writeheader()
    writer.writerows(association.members)

with Site(association, version) as prompt, Site(association, version) as slow:
    slow.latency = float(latency)
    print(prompt.url, slow.url, flush=True)
    sys.stdin.read()
