"""A connector's context without a store, for testing a connector alone."""

import threading
from collections import defaultdict

from datastation.contracts.errors import Failure, Stopped
from datastation.contracts.secrets import redact


class Lines(list):
    def debug(self, message):
        self.append(redact(message))

    info = warning = error = debug


class LocalContext:
    """Notes each wait instead of waiting."""

    def __init__(self, folder, name="partner"):
        self.name = name
        self.root = folder.resolve()
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.log = Lines()
        self.waits = []
        self.throttled = []
        self.state = {}
        self.cancelled = False
        self._locks = defaultdict(threading.Lock)

    def check(self):
        if self.cancelled:
            raise Stopped("Cancelled.")

    def sleep(self, seconds):
        self.check()
        self.waits.append(seconds)

    def local_path(self, path):
        resolved = (self.root / path).resolve()
        if not resolved.is_relative_to(self.root):
            raise Failure(f"{path} is outside the file roots.")
        return resolved

    def recall(self, key):
        return self.state.get(key)

    def remember(self, key, value):
        self.state[key] = value

    def lock(self, key):
        return self._locks[key]

    def throttle(self, per_second):
        self.throttled.append(per_second)
