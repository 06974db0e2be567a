"""Delivery rule 8: a read that may have missed rows is never passed off as complete."""

from collections import Counter
from itertools import count
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from datastation.contracts.errors import Failure
from datastation.demo.imis_simulator import Query
from datastation.demo.loopback import json_reply


class Table:
    """Rows on a site that change between the pages of a read."""

    def __init__(self, site, read_imis, size, page=100, seed=0):
        self.rows = [{"ID": number, "Version": 0} for number in range(size)]
        self.reads = 0
        self.random = Random(seed)
        self._site, self._read, self._new_ids = site, read_imis, count(size)
        site.queries["$/Table"] = Query({"ID": "Int32", "Version": "Int32"}, self.rows)
        site.page_cap = page

    def read(self, between_pages=lambda offset: None):
        def before_page(offset):
            if offset:
                between_pages(offset)
                self.throughout &= {row["ID"] for row in self.rows}
            else:
                self.reads += 1
                self.throughout = {row["ID"] for row in self.rows}

        self._site.before_page = before_page
        reading = self._read(self._site, "$/Table")
        reading.ids = [int(row["ID"]) for row in reading.rows]
        reading.missed = self.throughout - set(reading.ids)
        return reading

    def anywhere(self):
        return self.random.randrange(len(self.rows))

    def insert(self, place=None):
        self.rows.insert(
            self.anywhere() if place is None else place, {"ID": next(self._new_ids), "Version": 0}
        )

    def delete(self, place=None):
        del self.rows[self.anywhere() if place is None else place]

    def edit(self, place=None):
        self.rows[self.anywhere() if place is None else place]["Version"] += 1

    def move(self):
        self.rows.insert(self.anywhere(), self.rows.pop(self.anywhere()))

    def swap(self, one=None, other=None):
        one, other = (self.anywhere(), self.anywhere()) if one is None else (one, other)
        self.rows[one], self.rows[other] = self.rows[other], self.rows[one]

    def shuffle(self):
        start = self.anywhere()
        ties = self.rows[start : start + 12]
        self.rows[start : start + 12] = self.random.sample(ties, len(ties))


@pytest.fixture
def table(imis, read_imis):
    return lambda size, **options: Table(imis, read_imis, size, **options)


@pytest.mark.parametrize(("size", "page"), [(500, 500), (501, 500), (950, 500), (250, 100), (9, 2), (5, 1)])
def test_a_still_table_is_read_once_whatever_the_page_size(table, size, page):
    rows = table(size, page=page)
    reading = rows.read()
    assert (reading.ids, reading.doubt, reading.moved, rows.reads) == (list(range(size)), None, False, 1)


@pytest.mark.parametrize("change", ["insert", "delete"])
def test_inserts_and_deletes_among_rows_already_read_are_repaired(table, change):
    rows = table(250)
    reading = rows.read(lambda offset: [getattr(rows, change)(0) for _ in range(20)])
    assert (reading.ids, reading.doubt, reading.moved, rows.reads) == (list(range(250)), None, True, 1)


@pytest.mark.parametrize("place_in_overlap", [0, 20, 49])
def test_a_row_edited_in_the_overlap_comes_once(table, place_in_overlap):
    rows = table(250)
    reading = rows.read(lambda offset: rows.edit(offset + place_in_overlap))
    assert (reading.ids, reading.doubt, reading.moved, rows.reads) == (list(range(250)), None, True, 1)


def test_ties_that_change_places_at_the_edge_of_a_page_are_all_read(table):
    rows = table(250)
    reading = rows.read(lambda offset: rows.swap(offset + 49, offset + 50))
    assert (sorted(reading.ids), reading.doubt, rows.reads) == (list(range(250)), None, 1)


def test_a_row_that_moves_to_the_end_comes_once(table):
    rows = table(250)
    reading = rows.read(lambda offset: offset == 50 and rows.rows.append(rows.rows.pop(0)))
    assert (reading.ids, reading.doubt, reading.moved) == (list(range(250)), None, True)


def test_a_doubtful_read_is_made_again(table):
    rows = table(250)
    reading = rows.read(lambda offset: rows.reads == 1 and rows.rows.insert(0, rows.rows.pop()))
    assert (sorted(reading.ids), reading.doubt, rows.reads) == (list(range(250)), None, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.rows.insert(0, rows.rows.pop()),
        lambda rows: rows.swap(10, 180),
        lambda rows: [rows.delete(0) for _ in range(60)],
        lambda rows: rows.random.shuffle(rows.rows),
    ],
    ids=["moved up", "swapped", "more deleted than the overlap", "no stable order"],
)
def test_after_three_doubtful_reads_what_was_seen_comes_with_the_doubt(table, change):
    rows = table(400)
    reading = rows.read(lambda offset: offset == 50 and change(rows))
    assert "read 3 times and rows may still be missing" in reading.doubt
    assert (rows.reads, reading.moved) == (3, True)
    assert reading.missed
    assert len(reading.ids) > 200


@pytest.mark.parametrize(
    ("identity", "reads"),
    [(lambda number: 0, 1), (lambda number: number // 7, 1), (lambda number: number % 120, 2)],
    ids=["all alike", "side by side", "far apart"],
)
def test_identical_rows_are_all_kept(table, identity, reads):
    rows = table(250)
    rows.rows[:] = [{"ID": identity(number), "Version": 0} for number in range(250)]
    reading = rows.read()
    assert (reading.ids, reading.doubt, rows.reads) == (list(map(identity, range(250))), None, reads)


def test_identical_rows_at_the_edge_of_a_page_survive_an_insert(table):
    rows = table(250)
    rows.rows[:] = [{"ID": number // 7, "Version": 0} for number in range(250)]
    assert rows.read(lambda offset: rows.insert(0)).ids == [number // 7 for number in range(250)]


def test_a_row_that_comes_twice_in_other_places_each_read_is_no_true_duplicate(table):
    rows = table(400)

    def swap_the_first_row_down(offset):
        if offset in (50, 300):  # and back again, once its new place has been read
            rows.swap(0, 200 + rows.reads)

    assert rows.read(swap_the_first_row_down).doubt


@pytest.mark.parametrize("has_next", [True, False])
def test_a_site_that_sends_fewer_rows_than_it_counts_is_doubted(imis, read_imis, has_next):
    page = json_reply({"Items": {"$values": []}, "TotalCount": 500, "HasNext": has_next})
    imis.before_page = lambda offset: page
    assert "counted 500 rows and sent 0" in read_imis(imis).doubt


def test_a_query_whose_columns_change_in_mid_read_fails(imis, table):
    with pytest.raises(Failure, match="columns were changed"):
        table(250).read(lambda offset: imis.queries["$/Table"].columns.pop("Version", None))


def read_under(rows, kinds, most_at_once):
    def change(offset):
        for kind in rows.random.choices(kinds, k=rows.random.randint(0, most_at_once)):
            getattr(rows, kind)()

    return rows.read(change)


fixtures_are_reused = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
tables = st.fixed_dictionaries(
    {"size": st.integers(80, 160), "page": st.integers(30, 70), "seed": st.integers(0, 10**6)}
)


@pytest.mark.parametrize("kinds", [("insert", "delete", "edit"), ("move", "swap", "shuffle")])
@fixtures_are_reused
@given(shape=tables, most_at_once=st.integers(1, 6))
def test_a_read_without_doubt_has_each_row_that_was_there_throughout_once(table, kinds, shape, most_at_once):
    reading = read_under(table(**shape), kinds, most_at_once)
    assert reading.doubt or (not reading.missed and max(Counter(reading.ids).values()) == 1)


@fixtures_are_reused
@given(shape=tables)
def test_where_reordering_hides_behind_other_changes_the_read_says_that_the_data_moved(table, shape):
    """A row that moves up as another is added below it looks exactly like a row added above."""
    reading = read_under(table(**shape), ("insert", "delete", "edit", "move", "shuffle"), 2)
    assert reading.moved or not reading.missed


def test_a_busy_table_does_not_fail_most_reads(table):
    readings = [read_under(table(600, seed=seed), ("insert", "delete", "edit"), 2) for seed in range(20)]
    assert sum(bool(reading.doubt) for reading in readings) <= 4
