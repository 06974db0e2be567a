"""Lays jobs and their links out as drawings, one for each group of jobs that are linked."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from statistics import fmean

from datastation.operations.dependencies import Link

WIDTH, HEIGHT = 200, 52  # of a job's box
_GAP, _LANE, _MARGIN = 16, 4, 4
_BETWEEN_COLUMNS, _BETWEEN_ROWS = 56, 36
_MOST_COLUMNS = 4

Ends = tuple[str, str]
Point = tuple[float, float]
Slot = tuple[str, int]  # a job in its own layer, or the lane that its arrows take through a later one


@dataclass(frozen=True)
class Arrow:
    links: list[Link]
    path: str
    backwards: bool


@dataclass(frozen=True)
class Drawing:
    boxes: dict[str, Point]  # in the order in which the jobs run
    arrows: list[Arrow]
    width: float
    height: float


def ends_of(link: Link) -> Ends:
    """From the job that acts or ends first."""
    return (link.job, link.other) if link.kind in ("run_job", "cancel_job") else (link.other, link.job)


def around(job: str, links: list[Link]) -> list[Link]:
    """Those that lead to the job, and on from it."""
    ends = [ends_of(link) for link in links]
    earlier, later = _reached(job, _following(each[::-1] for each in ends)), _reached(job, _following(ends))
    return [link for link, (a, b) in zip(links, ends, strict=True) if b in earlier or a in later]


def groups(links: list[Link]) -> list[list[Link]]:
    neighbours = _following(ends for link in links for ends in (ends_of(link), ends_of(link)[::-1]))
    group_of: dict[str, str] = {}
    grouped = defaultdict(list)
    for link in links:
        if link.job not in group_of:
            group_of |= dict.fromkeys(_reached(link.job, neighbours), link.job)
        grouped[group_of[link.job]].append(link)
    return list(grouped.values())


def _following(edges: Iterable[Ends]) -> dict[str, set[str]]:
    following = defaultdict(set)
    for first, second in edges:
        following[first].add(second)
    return following


def _reached(start: str, following: dict[str, set[str]]) -> set[str]:
    found, newest = {start}, {start}
    while newest := {each for job in newest for each in following[job]} - found:
        found |= newest
    return found


def draw(links: list[Link]) -> Drawing:
    by_ends: dict[Ends, list[Link]] = defaultdict(list)
    for link in links:
        by_ends[ends_of(link)].append(link)
    layer = _layers(by_ends)
    routes = {ends: _route(ends, layer) for ends in by_ends}
    grid = _Grid(_ordered(routes.values()), layer)
    boxes = {job: grid.corner((job, depth)) for job, depth in layer.items()}
    arrows = [Arrow(by_ends[a, b], grid.path(route), layer[a] > layer[b]) for (a, b), route in routes.items()]
    return Drawing(boxes, arrows, *grid.size)


def _layers(edges: Iterable[Ends]) -> dict[str, int]:
    """A ring, as when a job cancels one that it follows, is laid out with one of its arrows turned round."""
    before: dict[str, set[str]] = defaultdict(set)
    for first, second in edges:
        before[second].add(first)
    left_out = []
    while True:
        try:
            order = list(
                TopologicalSorter({job: sorted(each) for job, each in before.items()}).static_order()
            )
            break
        except CycleError as error:
            first, second = error.args[1][:2]
            before[second].remove(first)
            left_out.append((first, second))
    for ends in left_out:
        first, second = sorted(ends, key=order.index)
        before[second].add(first)
    layer: dict[str, int] = {}
    for job in order:
        layer[job] = max((layer[each] + 1 for each in before[job]), default=0)
    return dict(sorted(layer.items(), key=lambda item: (item[1], item[0].casefold())))


def _route(ends: Ends, layer: dict[str, int]) -> list[Slot]:
    first, last = sorted(ends, key=layer.__getitem__)
    return [*((first, depth) for depth in range(layer[first], layer[last])), (last, layer[last])]


def _ordered(routes: Iterable[list[Slot]]) -> list[list[Slot]]:
    """Each layer's slots, near those that lead to them so that few arrows cross."""
    before: dict[Slot, set[Slot]] = defaultdict(set)
    layers: dict[int, set[Slot]] = defaultdict(set)
    for route in routes:
        for first, second in pairwise(route):
            before[second].add(first)
        for slot in route:
            layers[slot[1]].add(slot)
    place: dict[Slot, int] = {}
    ordered = []
    for _, slots in sorted(layers.items()):
        ordered.append(sorted(slots, key=lambda slot: (fmean([place[s] for s in before[slot]] or [0]), slot)))
        place |= {slot: index for index, slot in enumerate(ordered[-1])}
    return ordered


class _Grid:
    """Layers stand left to right. Where they are many and narrow, they go down the page instead."""

    def __init__(self, layers: list[list[Slot]], layer: dict[str, int]) -> None:
        boxes = set(layer.items())
        widest = max(len(boxes.intersection(slots)) for slots in layers)
        self._downward = len(layers) > max(_MOST_COLUMNS, widest)
        self._length, self._breadth = self._turned(WIDTH, HEIGHT)
        self._pitch = self._length + (_BETWEEN_ROWS if self._downward else _BETWEEN_COLUMNS)
        room = {
            slot: (self._breadth if slot in boxes else _LANE) + _GAP for slots in layers for slot in slots
        }
        across = max(sum(map(room.__getitem__, slots)) for slots in layers)
        self._middles: dict[Slot, float] = {}
        for slots in layers:
            # Centred, but never so far down that a small layer is out of sight.
            edge = min((across - sum(map(room.__getitem__, slots))) / 2, 3 * (self._breadth + _GAP))
            for slot in slots:
                self._middles[slot] = edge + room[slot] / 2
                edge += room[slot]
        self.size = self._turned(self._start(len(layers) - 1) + self._length + _MARGIN, across)

    def _turned(self, along: float, across: float) -> Point:
        return (across, along) if self._downward else (along, across)

    def _start(self, depth: int) -> float:
        return _MARGIN + depth * self._pitch

    def _at(self, along: float, slot: Slot) -> str:
        return "{:g},{:g}".format(*self._turned(along, self._middles[slot]))

    def corner(self, slot: Slot) -> Point:
        return self._turned(self._start(slot[1]), self._middles[slot] - self._breadth / 2)

    def path(self, route: list[Slot]) -> str:
        parts = []
        for first, second in pairwise(route):
            leaves, arrives = self._start(first[1]) + self._length, self._start(second[1])
            half = (leaves + arrives) / 2
            curve = f"{self._at(half, first)} {self._at(half, second)} {self._at(arrives, second)}"
            parts.append(f"{self._at(leaves, first)} C{curve}")
        return "M" + " L".join(parts)
