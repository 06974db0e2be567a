"""Judges the campaign by what the source holds and what the partners saw. It reads no hash."""

from collections import Counter, defaultdict

from tests.campaign.destinations import REQUEST_SECONDS
from tests.campaign.installation import FILE_ROWS, PLACES, REQUEST_ROWS

# Rule 3, counted in deliveries so that a busy machine changes nothing: the one in flight, and one second's worth.
_REPEATABLE = {"http": 1 + round(1 / REQUEST_SECONDS), "sftp": 1}
_ROWS = {"http": REQUEST_ROWS, "sftp": FILE_ROWS}


def lost_rows(source_rows, deliveries):
    """Each row that a partner lacks, holds out of date, or holds though it has gone."""
    held = {place: {} for places in PLACES.values() for place in places}
    for delivery in deliveries:
        held[delivery.place] |= delivery.rows
    return [
        f"{place} holds {rows.get(key)!r} for {key}, and the source {source_rows.get(key)!r}."
        for place, rows in held.items()
        for key in sorted({*rows, *source_rows})
        if rows.get(key) != source_rows.get(key)
    ]


def fired_twice(runs):
    times = Counter((run["job"], run["due"]) for run in runs.values() if run["trigger"] == "schedule")
    return [f"{job} was fired {count} times for {due}." for (job, due), count in times.items() if count > 1]


def resends(deliveries, undone):
    """Each row that came with the value that the partner had, and the delivery that had brought that."""
    last = {}
    for delivery in deliveries:
        for key, value in delivery.rows.items():
            before = last.get((delivery.place, key))
            # A key in doubt goes again even if its edit is undone, which looks the same from here.
            if before and before.rows[key] == value and key not in undone:
                yield key, before
            last[delivery.place, key] = delivery


def needless_resends(deliveries, undone, runs, killed_runs):
    by_run = defaultdict(list)
    for delivery in deliveries:
        by_run[delivery.place, delivery.run].append(delivery)
    # A run that outlives its claim puts what it had in flight in doubt, even after another has delivered it.
    overtaken = Counter(
        run["job"] for run in runs.values() if run["cause"] == "Died" and run["id"] not in killed_runs
    )
    unexplained = defaultdict(list)
    for key, first in resends(deliveries, undone):
        last_ones = by_run[first.place, first.run][-_REPEATABLE[_kind(first.place)] :]
        cut_short = runs[first.run]["status"] == "failed" and any(first is each for each in last_ones)
        if first.answered and not cut_short:
            unexplained[first.place].append(f"{first.place} got {key} again after run {first.run}.")
    return [
        resend
        for job, places in PLACES.items()
        for place in places
        for resend in unexplained[place][overtaken[job] * _ROWS[_kind(place)] :]
    ]


def _kind(place):
    return place.split("-")[0]
