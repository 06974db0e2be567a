"""A table of members that keeps changing."""

import sqlite3
import threading
from contextlib import closing

NOTE_BYTES = 2000  # so that a body is long enough to be cut in the middle
_RECENT = 30  # only these change: a later edit would make up for a lost one, and hide it
_CHANGES_A_SECOND = 6


class Source:
    def __init__(self, path, chance):
        self.path, self._chance = path, chance
        self.changes = 0
        self.undone = set()  # keys that have had one value twice
        self._values = {}  # of each key, oldest first
        self._last_key = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_changing, daemon=True)
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.executescript(
            "pragma journal_mode = wal; pragma synchronous = off;"
            "create table members (ID text primary key, Value text, Note text)"
        )
        for _ in range(_RECENT):
            self._add()

    def start(self):
        self._thread.start()

    def stop(self):
        self._stop.set()
        self._thread.join()

    def rows(self):
        with closing(sqlite3.connect(self.path)) as db:
            return dict(db.execute("select ID, Value from members"))

    def _keep_changing(self):
        while not self._stop.wait(1 / _CHANGES_A_SECOND):
            self.changes += 1
            key = self._chance.choice(list(self._values)[-_RECENT:])
            match self._chance.choices(["add", "edit", "undo", "delete"], [5, 3, 1, 1])[0]:
                case "add":
                    self._add()
                case "undo" if len(self._values[key]) > 1:
                    self.undone.add(key)
                    self._set(key, self._values[key][-2])
                case "delete":
                    del self._values[key]
                    self._db.execute("delete from members where ID = ?", [key])
                case _:
                    self._set(key, f"edit {self.changes}")

    def _add(self):
        self._last_key += 1
        self._set(f"M{self._last_key}", "new")

    def _set(self, key, value):
        self._values.setdefault(key, []).append(value)
        self._db.execute("replace into members values (?, ?, ?)", [key, value, key.ljust(NOTE_BYTES, ".")])
