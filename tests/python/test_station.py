"""DataStation from a Python program."""

import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from datastation import DefinitionError, HashChoiceNeeded, Station
from tests.support.station_fixtures import members, to_crm, to_folder

REMOVALS = {"method": "DELETE", "path": "/gone"}


@pytest.fixture
def python(station):
    station.fill(3)
    with Station(station.home) as opened:
        yield opened


def test_a_program_applies_runs_and_reads_the_history(station, crm, python):
    job = {"source": {"connection": "db", "query": "select * from members"}, "delta": {"keys": ["ID"]}}
    applied = python.apply(
        {"connections": station.connections, "jobs": {"members": job | {"steps": [to_crm()]}}}
    )
    assert "job members: created" in applied.changes
    assert b"Member 1" in python.run("members", dry_run=True).payloads[0].data
    first = python.run("members")
    assert (first.succeeded, first.steps[0].sent, crm.rows()) == (True, 3, members(3))
    moved = {"jobs": {"members": job | {"steps": [to_crm(path="/people")]}}}
    with pytest.raises(HashChoiceNeeded):
        python.apply(moved)
    python.apply(moved, hashes="keep")
    assert python.export()["jobs"]["members"]["steps"][0]["path"] == "/people"
    python.run("members")
    assert python.history().select("run", "sent", "unchanged").rows() == [(2, 0, 3), (1, 3, 0)]
    as_pandas = python.history("members", library="pandas")
    assert (list(as_pandas["sent"]), as_pandas["started"][1]) == ([0, 3], first.started)
    with pytest.raises(DefinitionError, match="Did you mean 'members'"):
        python.run("member")


def test_an_empty_history_has_its_columns(python):
    assert list(python.history(library="pandas")) == python.history().columns != []


def test_frames_and_the_source_share_one_ledger_and_one_history(station, crm, python):
    station.define(to_crm())
    assert python.send("members", pd.DataFrame(members(2))).steps[0].sent == 2
    assert python.send("members", pl.DataFrame(members(3)), dry_run=True).steps[0].sent == 1
    assert python.send("members", pl.DataFrame(members(3))).steps[0].sent == 1
    assert station.run()["step"]["unchanged"] == 3
    assert [run["trigger"] for run in station.history()] == ["manual", "data frame", "data frame"]
    assert crm.rows() == members(3)


def test_a_frame_removes_nothing_unless_it_is_said_to_be_complete(station, crm, python):
    station.define(to_crm(removals=REMOVALS))
    station.run()
    part = python.send("members", pl.DataFrame(members(2)))
    assert (part.status, part.steps[0].unchanged, part.steps[0].removed) == ("succeeded", 2, 0)
    assert python.send("members", pl.DataFrame(members(2)), complete=True).steps[0].removed == 1
    empty = pl.DataFrame(members(1)).clear()
    assert python.send("members", empty, complete=True).steps[0].held == 2
    assert python.send("members", empty).steps[0].removed == 0
    assert python.send("members", empty, complete=True, allow_removals=True).steps[0].removed == 2


def test_after_a_frame_a_changed_since_job_reads_everything(station, crm, python):
    station.fill(
        [{"ID": "1", "Changed": "2020-01-01T00:00:00"}, {"ID": "2", "Changed": "2026-01-01T00:00:00"}]
    )
    query = "select * from members where :Since is null or Changed >= :Since"
    source = {"connection": "db", "query": query, "since": {"column": "Changed", "parameter": "Since"}}
    station.define(to_crm(fields={"ID": "ID"}), source=source)
    assert [station.run()["rows_read"] for _ in range(2)] == [2, 1]
    assert python.send("members", pl.DataFrame({"ID": ["1"]})).succeeded
    assert station.run()["rows_read"] == 2


def test_a_retry_does_not_pass_the_source_off_as_the_frame(station, crm, python):
    station.define(to_crm())
    crm.respond = lambda request: 403
    assert python.send("members", pl.DataFrame(members(1))).status == "failed"
    crm.respond = lambda request: 200
    assert "came from a DataFrame" in station.cli("retry", 1).err
    assert (crm.rows(), len(station.history())) == ([], 1)


def test_a_frame_that_failed_is_alerted_at_once_though_its_job_has_retries(station, crm, alerting, python):
    station.define(to_crm(), retries=2)
    crm.respond = lambda request: 403
    with alerting.store.write() as db:
        alerting.store.set_value(db, "services", {"a service": alerting.now})
    python.send("members", pl.DataFrame(members(1)))
    assert (alerting.subjects(), len(station.history())) == (["members failed"], 1)
    assert "It is not retried" in station.cli("history", "--run", 1).out


def sent(station, crm, python, frame):
    station.define(to_crm(), delta=None)
    assert python.send("members", frame).error is None
    return crm.requests[-1].body.decode()


INSTANT = datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)
PANDAS = {
    "integers with a gap": (pd.Series([3, None]), "3"),
    "long integers with a gap": (pd.Series([2**53 - 1, None]), "9007199254740991"),
    "nullable integers": (pd.Series([2**63 - 1, None], dtype="Int64"), "9223372036854775807"),
    "floats": (pd.Series([0.1, np.nan]), "0.1"),
    "short floats": (pd.Series([0.1, None], dtype="Float32"), "0.1"),
    "infinity": (pd.Series([np.inf, None]), '"Infinity"'),
    "text": (pd.Series(["007", None]), '"007"'),
    "categories": (pd.Series(["a", None], dtype="category"), '"a"'),
    "booleans": (pd.Series([True, None], dtype="boolean"), "true"),
    "numpy scalars": (pd.Series([np.bool_(True), np.nan], dtype=object), "true"),
    "decimals": (pd.Series([Decimal("10.50"), pd.NA]), "10.50"),
    "dates": (pd.Series([date(2027, 1, 2), pd.NaT]), '"2027-01-02"'),
    "times": (pd.Series(["2027-01-02 03:04:05", None], dtype="datetime64[s]"), '"2027-01-02T03:04:05"'),
    "instants": (pd.Series([INSTANT, None]).dt.tz_convert("America/Chicago"), '"2027-01-02T03:04:05Z"'),
    "nested": (pd.Series([{"a": np.array([1, 2])}, None]), '{"a":[1,2]}'),
    "nothing": (pd.Series([None, None]), "null"),
}
POLARS = {
    "integers": (pl.Series([3, None]), "3"),
    "not a number": (pl.Series([float("nan"), None]), '"NaN"'),
    "decimals": (pl.Series([Decimal("10.50"), None]), "10.50"),
    "enums": (pl.Series(["a", None], dtype=pl.Enum(["a"])), '"a"'),
    "times": (pl.Series([time(3, 4, 5, 120_000), None]), '"03:04:05.120"'),
    "instants": (pl.Series([INSTANT, None]).dt.convert_time_zone("Asia/Tokyo"), '"2027-01-02T03:04:05Z"'),
    "bytes": (pl.Series([b"ab", None]), '"YWI="'),
    "nested": (pl.Series([[{"a": 1}], None]), '[{"a":1}]'),
    "nothing": (pl.Series([None, None]), "null"),
}


@pytest.mark.parametrize(("library", "cases"), [(pd, PANDAS), (pl, POLARS)], ids=["pandas", "polars"])
def test_values_are_sent_as_any_sources_are(station, crm, python, library, cases):
    frame = library.DataFrame({name: values for name, (values, _) in cases.items()})
    first = ",".join(f'"{name}":{text}' for name, (_, text) in cases.items())
    second = ",".join(f'"{name}":null' for name in cases)
    assert sent(station, crm, python, frame) == f"[{{{first}}},{{{second}}}]"


def test_an_integer_column_with_a_gap_is_whole_in_expressions_too(station, python):
    station.define(to_folder(fields={"code": "'C' || Chapter"}), delta=None)
    python.send("members", pd.DataFrame({"Chapter": [3, None]}))
    assert b"C3\r\n" in next(iter(station.delivered().values()))


def test_only_an_index_with_a_name_is_sent(station, crm, python):
    frame = pd.DataFrame({"ID": [7], 2027: ["x"]}, index=[5])
    assert sent(station, crm, python, frame) == sent(station, crm, python, frame.set_index("ID"))
    assert crm.rows()[0] == {"ID": 7, "2027": "x"}


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"ID": [2**53 + 1, None]}), "column 'ID' cannot be sent: .* lost digits"),
        (pd.DataFrame({"ID": pd.Series(["\ud800"], dtype=object)}), "column 'ID' cannot be sent"),
        (pd.DataFrame([[1, 2]], columns=["ID", "ID"]), "two columns named 'ID'"),
        (pd.DataFrame({("a", "b"): [1]}), "several levels"),
        (pl.DataFrame(), "no columns"),
        (pl.LazyFrame({"ID": [1]}), r"collect\(\)"),
        (members(1), "not a list"),
    ],
)
def test_a_frame_that_cannot_be_sent_truly_is_refused_before_any_run(station, python, frame, message):
    station.define(to_folder())
    with pytest.raises(DefinitionError, match=message):
        python.send("members", frame)
    assert station.history() == []


def test_a_job_without_a_source_takes_no_frame(station, crm, python):
    station.define(to_crm(body="{}"), source=None, delta=None)
    with pytest.raises(DefinitionError, match="has no source"):
        python.send("members", pl.DataFrame(members(1)))


def test_neither_a_plain_run_nor_a_polars_frame_imports_pandas(station, python):
    station.define(to_folder(fields={"ID": "ID", "Name": "upper(Name)"}, where="ID <> '2'"))
    program = f"""
import sys, datastation
assert "sqlalchemy" not in sys.modules
import polars as pl
with datastation.Station({str(station.home)!r}) as station:
    assert station.run("members").succeeded
    assert station.send("members", pl.DataFrame({members(4)})).succeeded
    assert station.history().height == 2
print([name for name in ("pandas", "pyarrow") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
