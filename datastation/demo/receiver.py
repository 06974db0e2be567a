"""A partner's API that accepts JSON rows on any path."""

import threading
from typing import Any

import msgspec

from datastation.demo.loopback import LoopbackServer, Reply, Request, json_reply

_decode = msgspec.json.Decoder(list[dict[str, Any]] | dict[str, Any]).decode


class Receiver(LoopbackServer):
    """Takes an array of rows or a single row. With `keep` off it only counts them."""

    def __init__(self, port: int = 0, *, keep: bool = True) -> None:
        super().__init__(port)
        self.count = 0
        self.requests = 0
        self.rows: dict[str, list[dict[str, Any]]] = {}  # by path, in order of arrival
        self._keep = keep
        self._lock = threading.Lock()

    def answer(self, request: Request) -> Reply:
        try:
            sent = _decode(request.body or b"[]")
        except msgspec.DecodeError as fault:
            return json_reply({"error": f"Send a JSON object or an array of them. {fault}"}, 400)
        rows = sent if isinstance(sent, list) else [sent]
        with self._lock:
            self.requests += 1
            self.count += len(rows)
            if self._keep:
                self.rows.setdefault(request.path, []).extend(rows)
        return json_reply({"accepted": len(rows)})
