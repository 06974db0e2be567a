from tests.support.http_fixtures import parcel_of


def test_rows_are_posted_with_their_length_type_and_idempotency_key(open_http, receiver):
    receiver.respond = lambda request: (201, {"saved": 1})
    receipt = open_http().post(parcel_of([{"ID": "7"}]), path="/contacts")
    (request,) = receiver.requests
    assert (request.method, request.path, receiver.rows()) == ("POST", "/contacts", [{"ID": "7"}])
    assert request.headers["Content-Type"] == "application/json"
    assert request.headers["Idempotency-Key"] == "parcel-1"
    assert request.headers["User-Agent"].startswith("DataStation/")
    assert "Transfer-Encoding" not in request.headers
    assert (receipt.reply, receipt.rejected) == ({"saved": 1}, {})
