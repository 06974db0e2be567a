"""The sample association and the receiver that the demo sends it to."""

import httpx
import pytest

from datastation.demo.association import Association
from datastation.demo.imis_simulator import TRANSACTIONS
from datastation.demo.receiver import Receiver


def test_editing_members_changes_those_and_no_others():
    before, after = Association(100), Association(100)
    edited = after.edit_members(5)
    assert edited == [new["ID"] for old, new in zip(before.members, after.members, strict=True) if old != new]
    assert len(edited) == 5


def test_transactions_need_both_columns_of_their_key(imis, read_imis):
    rows = read_imis(imis, TRANSACTIONS).rows
    keys = {(row["TransactionNumber"], row["LineNumber"]) for row in rows}
    assert len(keys) == len(rows) > len({number for number, _ in keys})


def test_the_receiver_keeps_rows_by_path_and_refuses_what_is_not_json():
    with Receiver() as receiver, httpx.Client(base_url=receiver.url) as client:
        client.post("/members", json=[{"ID": "1"}, {"ID": "2"}])
        client.put("/events", json={"EventCode": "EV001"})
        assert client.post("/members", content=b"ID,Name").status_code == 400
    assert receiver.rows == {"/members": [{"ID": "1"}, {"ID": "2"}], "/events": [{"EventCode": "EV001"}]}
    assert receiver.count == 3


def test_a_stopped_receiver_hangs_up_and_can_return_at_the_same_address():
    receiver = Receiver()
    with httpx.Client() as client:
        with receiver:
            url = receiver.url
            client.post(url, json=[{"ID": "1"}])
        with pytest.raises(httpx.TransportError):
            client.post(url, json=[{"ID": "2"}])
        with receiver:
            client.post(url, json=[{"ID": "3"}])
    assert receiver.rows == {"/": [{"ID": "1"}, {"ID": "3"}]}
