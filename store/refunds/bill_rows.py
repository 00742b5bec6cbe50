"""The rows of a provider's daily bills, for the life of this process. They can be too many for memory."""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterable
from datetime import date
from typing import Generic, TypeVar

T = TypeVar("T")


class BillRows(Generic[T]):
    def __init__(self) -> None:
        self._days: set[date] = set()
        # With no name, SQLite uses a private temporary file, which goes with the connection.
        self._file, self._lock = sqlite3.connect("", check_same_thread=False), threading.Lock()
        weakref.finalize(self, self._file.close)
        self._file.executescript(
            "CREATE TABLE bills (day, payment_id, content);"
            "CREATE INDEX by_payment ON bills (payment_id); CREATE INDEX by_day ON bills (day)"
        )

    def has(self, day: date) -> bool:
        return day in self._days

    def keep(self, day: date, rows: Iterable[tuple[str, T]], oldest: date) -> None:
        """Each row comes with its payment's id. The days before `oldest` are dropped."""
        with self._lock:
            with self._file:
                self._file.execute("DELETE FROM bills WHERE day = ? OR day < ?", (str(day), str(oldest)))
                packed = ((str(day), name, pickle.dumps(row)) for name, row in rows)
                self._file.executemany("INSERT INTO bills VALUES (?, ?, ?)", packed)
            self._days = {each for each in self._days if each >= oldest} | {day}

    def of(self, payment_id: str) -> list[T]:
        with self._lock:
            found = self._file.execute("SELECT content FROM bills WHERE payment_id = ? ORDER BY day", (payment_id,))
            return [pickle.loads(content) for (content,) in found]
