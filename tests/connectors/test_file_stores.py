"""The six calls, on every kind of file connection."""

import os
import time

import pytest

from datastation.contracts.connector import FileStore
from datastation.contracts.errors import Failure, SignInRefused, Stopped
from datastation.contracts.registry import connector_class, connector_types
from tests.support.stores import connect

KINDS = [kind for kind in connector_types() if issubclass(connector_class(kind), FileStore)]


@pytest.fixture(params=[*KINDS, "vsftpd"])
def partner(request):
    return request.getfixturevalue(f"{request.param}_partner")


@pytest.fixture
def store(partner, context):
    with connect(partner.connection, context) as store:
        yield store


@pytest.fixture
def put(store, tmp_path):
    def put(path, content=b"ID,Name\r\n1,Ann\r\n"):
        (tmp_path / "up").write_bytes(content)
        store.write(tmp_path / "up", path)

    return put


@pytest.fixture
def get(store, tmp_path):
    def get(path):
        store.read(path, tmp_path / "down")
        return (tmp_path / "down").read_bytes()

    return get


def names(store, folder):
    return [file.path for file in store.list(folder)]


def test_files_of_any_size_come_back_byte_for_byte(store, put, get):
    for content in (os.urandom(9_000_001), b"a\r\nb\nc\r\x00\xff", b""):
        put("new/deep/file.bin", content)
        found = store.stat("new/deep/file.bin")
        assert (found.path, found.size) == ("new/deep/file.bin", len(content))
        assert found.modified == pytest.approx(time.time(), abs=600)
        assert get("new/deep/file.bin") == content


def test_a_listing_holds_only_the_files_directly_in_the_folder(store, put, get):
    awkward = sorted(["Zoë 日本.csv", "a b+c%20#.csv", "[x]{y}.csv", "-l", ".hidden", "a;b=c.csv"])
    for name in [*awkward, "deeper/other.csv"]:
        put(f"in [1]/{name}", name.encode())
    put("top.csv")
    assert [(file.path, file.size) for file in store.list("in [1]")] == [
        (f"in [1]/{name}", len(name.encode())) for name in awkward
    ]
    assert [get(f"in [1]/{name}").decode() for name in awkward] == awkward
    assert names(store, "") == names(store, ".") == ["top.csv"]


def test_what_is_missing_is_no_fault_until_it_is_read_or_renamed(store, put, get):
    put("out/members.csv.part")
    assert store.stat("out/members.csv") is store.stat("nowhere/a.csv") is store.stat("out") is None
    assert names(store, "nowhere") == []
    store.delete("out/members.csv")
    with pytest.raises(Failure, match=r"members\.csv"):
        get("out/members.csv")
    with pytest.raises(Failure, match=r"members\.csv"):
        store.rename("out/members.csv", "out/members.csv.part", replace=True)
    assert names(store, "out") == ["out/members.csv.part"]


def test_a_rename_replaces_a_file_only_when_asked(store, put, get):
    put("old", b"old")
    put("new", b"new")
    store.rename("old", "done/2027/a.csv", replace=False)
    with pytest.raises(FileExistsError):
        store.rename("new", "done/2027/a.csv", replace=False)
    assert (get("done/2027/a.csv"), get("new")) == (b"old", b"new")
    store.rename("new", "done/2027/a.csv", replace=True)
    assert get("done/2027/a.csv") == b"new"
    assert names(store, "") + names(store, "done/2027") == ["done/2027/a.csv"]
    store.delete("done/2027/a.csv")
    assert names(store, "done/2027") == []


def test_the_same_store_works_again_after_an_outage(partner, store, put):
    put("out/a.csv")
    with partner.down(), pytest.raises(Failure):
        put("out/b.csv")
    put("out/b.csv")
    assert partner.rows() == [{"ID": "1", "Name": "Ann"}] * 2


def test_testing_a_connection_counts_its_files_and_wrong_credentials_are_told_apart(
    partner, store, put, context
):
    put("a.csv")
    assert "holds 1 file" in store.test()
    if partner.wrong_credentials:
        with connect(partner.wrong_credentials, context) as stranger, pytest.raises(SignInRefused):
            stranger.stat("a.csv")


def test_no_path_climbs_out_of_the_folder(put):
    with pytest.raises(Failure, match=r"\.\."):
        put("../escaped.csv")


def test_a_cancelled_run_stops_writing(store, put, context):
    store.test()
    context.cancelled = True
    with pytest.raises(Stopped):
        put("a.csv")


def test_the_options_survive_saving_and_the_address_holds_no_secret(partner, store):
    saved = store.connection.model_dump(mode="json", exclude_unset=True)
    again = store.connection_options.model_validate(saved)
    assert again.address() == store.connection.address()
    secrets = [partner.connection[key] for key, value in saved.items() if value == {"stored": True}]
    assert not [secret for secret in secrets if secret in again.address() + repr(store.connection)]
