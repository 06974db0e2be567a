"""Following a successful reply to its end: the rules, and the import that it may only have queued."""

import time
from dataclasses import dataclass

from datastation.contracts.connector import Parcel, Receipt
from datastation.contracts.context import Context
from datastation.contracts.errors import Failure, Transient
from datastation.contracts.escaping import Unsendable
from datastation.contracts.options import duration_text
from datastation.contracts.retry import with_retries
from datastation_connectors.http import urls
from datastation_connectors.http.messages import Reply, Request
from datastation_connectors.http.options import HttpConnection, Poll, ReplyRules
from datastation_connectors.http.outgoing import rendered_path
from datastation_connectors.http.rules import holds, rejected_rows
from datastation_connectors.http.session import Session

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0


@dataclass(frozen=True)
class Follower:
    connection: HttpConnection
    session: Session
    context: Context

    def receipt(self, rules: ReplyRules, reply: Reply, parcel: Parcel) -> Receipt:
        """The parcel has arrived, so no fault from here on may have it sent again in this run."""
        try:
            if rules.ok and not holds(rules.ok, reply):
                raise Failure(f"The reply rule {rules.ok!r} is not met. {reply}")
            if rules.poll:
                reply = self._outcome(rules.poll, reply, parcel)
            return Receipt(rejected_rows(rules, reply, parcel), reply.data)
        except Transient as fault:
            raise Failure(f"The import's outcome is unknown. {fault}", may_have_arrived=True) from fault
        except Failure as fault:
            fault.may_have_arrived = True
            raise

    def _outcome(self, poll: Poll, queued: Reply, parcel: Parcel) -> Reply:
        request = _status_request(self.connection, poll, queued, parcel)
        limit, started = poll.timeout.total_seconds(), time.monotonic()
        waited, pause = 0.0, _FIRST_PAUSE
        while True:
            self.context.sleep(min(pause, limit - waited))
            reply = with_retries(lambda: self._ask(request), self.context, self.connection.attempts)
            if holds(poll.until, reply):
                break
            waited, pause = max(waited + pause, time.monotonic() - started), min(pause * 2, _LONGEST_PAUSE)
            if waited >= limit:
                raise Failure(
                    f"The import had not ended after {duration_text(poll.timeout)}. "
                    f"Raise reply.poll.timeout, or check reply.poll.until. {reply}"
                )
        if poll.ok and not holds(poll.ok, reply):
            raise Failure(f"The import did not end well: {poll.ok!r} is not met. {reply}")
        return reply

    def _ask(self, request: Request) -> Reply:
        reply = self.session.send(request)
        reply.raise_if_transient()
        if not reply.succeeded:
            raise Failure(f"The import's outcome is unknown. {reply} Check reply.poll.path.")
        return reply


def _status_request(connection: HttpConnection, poll: Poll, queued: Reply, parcel: Parcel) -> Request:
    try:
        path = rendered_path(poll.path, {**parcel.scope, "reply": queued.data})
    except (Failure, Unsendable) as error:
        raise Failure(
            f"reply.poll.path does not fit the reply ({str(error).rstrip('.')}). {queued}"
        ) from error
    # The step's headers may choose an account or a version; those about the parcel do not apply.
    headers = {
        name: value
        for name, value in queued.request.headers.items()
        if name.lower() != "idempotency-key" and not name.lower().startswith("content-")
    }
    return Request("GET", urls.join(connection.url, path), queued.request.timeout, headers)
