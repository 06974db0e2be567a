import random
from decimal import Decimal

import polars as pl
import pytest

from datastation.rows import sorting
from datastation.rows.columns import Column, Kind
from datastation.rows.sorting import sorted_batches


@pytest.mark.parametrize(
    ("kind", "ascending"),
    [
        (Kind.INTEGER, ["-10", "-9", "9", "10", "9007199254740992", "9007199254740993", "1" + "0" * 50]),
        (Kind.DECIMAL, ["-Infinity", "-0.5", "1e-3", "2.5", "2.500000000000000001", "10.50", "NaN"]),
        (Kind.FLOAT, ["-Infinity", "-1", "1e-7", "2", "1e+21", "Infinity", "NaN"]),
        (Kind.TEXT, ["", "007", "10", "9", "Zoe", "ana", "Émile"]),
        (Kind.INSTANT, ["2027-01-02T03:04:05Z", "2027-01-02T03:04:05.500Z", "2027-01-02T03:04:06Z"]),
        (Kind.BOOLEAN, ["false", "true"]),
    ],
)
@pytest.mark.parametrize("descending", [False, True])
def test_values_sort_by_their_kind_and_nulls_come_last(tmp_path, kind, ascending, descending):
    expected = ascending[::-1] if descending else ascending
    batch = pl.DataFrame({"*": [None, *expected[::-1]]})
    [result] = sorted_batches([batch], [(Column("*", kind), descending)], tmp_path)
    assert result.to_dict(as_series=False) == {"*": [*expected, None]}


@pytest.mark.parametrize("run_bytes", [3_000, 40_000, 10**9])
@pytest.mark.parametrize("presorted", [False, True])
def test_ties_keep_their_order_however_many_runs_go_to_disk(tmp_path, monkeypatch, run_bytes, presorted):
    monkeypatch.setattr(sorting, "RUN_BYTES", run_bytes)
    monkeypatch.setattr(sorting, "_FAN_IN", 4)
    chance = random.Random(1)
    rows = [(chance.choice("abc"), f"{chance.randint(-20, 20)}.5", n, bytes([n % 256])) for n in range(1500)]
    expected = sorted(rows, key=lambda row: (row[0], -Decimal(row[1])))
    given = pl.DataFrame(expected if presorted else rows, ["Zip", "Due", "n", "hash"], orient="row")
    by = [(Column("Zip"), False), (Column("Due", Kind.DECIMAL), True)]

    result = pl.concat(sorted_batches([*given.iter_slices(70), given.clear()], by, tmp_path))

    assert result.schema == given.schema
    assert result.rows() == expected
    assert not list(tmp_path.iterdir())


def test_no_rows_give_no_batches(tmp_path):
    by = [(Column("Zip"), False)]
    assert not list(sorted_batches([], by, tmp_path))
    assert not list(sorted_batches([pl.DataFrame(schema={"Zip": pl.String})], by, tmp_path))
