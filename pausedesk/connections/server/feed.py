"""Finds the threads that changed on a server, which has no "since" filter: it lists the newest until they are old."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import count

from pausedesk.connections.server.client import LARGEST_PAGE, PAGE, Json, Server
from pausedesk.connections.server.reading import stamp_of
from pausedesk.store.checkpoints.changes import Changes, Cursor

NEWEST = 20
# A change can become visible later than a newer one, so reading goes this far back before the newest that was seen.
OVERLAP = timedelta(seconds=30)
# Once in each round, the feed looks for what `updated_at` does not show: deleted threads, and state edits on Aegra.
ROUND_SECONDS = 600
REVISITED_PER_ROUND = 100
# Pages go by offset, so a deletion moves a row onto the page before. Pages overlap by this many to catch it.
_SLACK = 20
_NEVER = datetime(1970, 1, 1, tzinfo=UTC).isoformat()


def all_thread_ids(server: Server) -> set[str]:
    found: set[str] = set()
    for offset in count(0, LARGEST_PAGE - _SLACK):
        page = server.search("created_at", LARGEST_PAGE, offset)
        found.update(row["thread_id"] for row in page)
        if len(page) < LARGEST_PAGE:
            break
    return found


class ServerFeed:
    """Its cursor has the `newest` time, the stamps of the threads `seen` in the overlap, and the number of its
    round."""

    def __init__(self, server: Server, each_round: Callable[[], None] = lambda: None) -> None:
        self._server, self._each_round = server, each_round
        self._newest: list[Json] | None = None
        self._round: int | None = None
        self._existing: set[str] | None = None
        self._revisit = False

    def may_have_changed(self) -> bool:
        rows, before = self._server.search("updated_at", NEWEST), self._newest
        if is_new_round := self._round != _round():
            self._each_round()
        if is_new_round or _lost_one(before or [], rows):
            self._existing = None
        self._newest, self._round = rows, _round()
        return is_new_round or _stamps(rows) != _stamps(before or [])

    def start(self) -> Cursor:
        self._existing = None
        return _cursor(self._since(None), _NEVER)

    def changed(self, cursor: Cursor) -> Changes | None:
        if "newest" not in cursor:
            return None
        rows = self._since(cursor["newest"])
        changed = [key for key, stamp in _stamps(rows).items() if cursor["seen"].get(key) != stamp]
        if self._existing is not None:
            self._existing.update(changed)
        self._revisit = self._revisit or cursor["round"] != _round()
        return Changes(changed, _cursor(rows, cursor["newest"]))

    def overlooked(self, thread_ids: list[str], cursor: Cursor, *, unfinished: bool) -> list[str]:
        revisited: list[str] = []
        if unfinished and self._revisit:
            stride = len(thread_ids) // REVISITED_PER_ROUND + 1
            revisited, self._revisit = thread_ids[_round() % stride :: stride], False
        if self._existing is None and thread_ids:
            self._existing = all_thread_ids(self._server)
        return list(dict.fromkeys([*(key for key in thread_ids if key not in (self._existing or ())), *revisited]))

    def close(self) -> None:
        pass

    def _since(self, newest: str | None) -> list[Json]:
        """The rows that are no older than the overlap before `newest`, or before the newest of all. Newest first."""
        rows: list[Json] = []
        for offset in count(0, PAGE - _SLACK):
            rows += (page := self._server.search("updated_at", PAGE, offset))
            oldest = datetime.fromisoformat(newest or (rows[0]["updated_at"] if rows else _NEVER)) - OVERLAP
            if len(page) < PAGE or _time(page[-1]) < oldest:
                break
        return [row for row in rows if _time(row) >= oldest]


def _cursor(rows: list[Json], otherwise: str) -> Cursor:
    newest = _time(rows[0]) if rows else datetime.fromisoformat(otherwise)
    seen = _stamps([row for row in rows if _time(row) >= newest - OVERLAP])
    return {"newest": newest.isoformat(), "seen": seen, "round": _round()}


def _lost_one(before: list[Json], rows: list[Json]) -> bool:
    """Whether a thread has left the newest rows without being pushed out by newer ones."""
    gone = (row for row in before if row["thread_id"] not in _stamps(rows))
    return any(len(rows) < NEWEST or _time(row) > _time(rows[-1]) for row in gone)


def _stamps(rows: list[Json]) -> dict[str, str]:
    return {row["thread_id"]: stamp_of(row) for row in reversed(rows)}


def _time(row: Json) -> datetime:
    return datetime.fromisoformat(row["updated_at"])


def _round() -> int:
    return int(time.time() // ROUND_SECONDS)
