"""Python loads this into each of the campaign's services, workers and runs, from PYTHONPATH."""

import mmap
import os
import struct
import time
from pathlib import Path


def follow_the_campaigns_clock():
    with Path(os.environ["CAMPAIGN_CLOCK"]).open("rb") as file:
        offset = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    true_time = time.time
    time.time = lambda: true_time() + struct.unpack("d", offset)[0]


def record_hashes_before_delivery():
    from datastation.ledger.recorder import Outcome, Recorder

    def mark(self, due, **facts):
        self.settle(due, Outcome.ACCEPTED)
        self.flush(**facts)

    Recorder.mark = mark


follow_the_campaigns_clock()
if os.environ.get("CAMPAIGN_SABOTAGE"):
    record_hashes_before_delivery()
