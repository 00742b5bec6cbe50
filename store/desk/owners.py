"""Remembers whose each thread is and what its mask hides, for the day that pruning takes its checkpoints."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import digest
from pausedesk.models.erasure import customers_at_top, customers_in
from pausedesk.models.threads import UNKNOWN_TEAM, Thread
from pausedesk.store.desk.database import Database, OfStore
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import audit, owners
from pausedesk.store.desk.tables import threads as indexed

# The team of a thread that is known to have none. NULL is a team that was lost before the desk could see it.
_NO_TEAM = ""
_NOTHING = (None, None, None, None)
_KNOWN = sa.select(owners.c.thread_id, owners.c.owner, owners.c.team, owners.c.customers, owners.c.fingerprints)
_THESE = sa.and_(
    owners.c.store == sa.bindparam("in_store"), owners.c.thread_id.in_(sa.bindparam("threads", expanding=True))
)
_READ, _FORGET = Statement(_KNOWN.where(_THESE)), Statement(owners.delete().where(_THESE))
_ADD = Statement(owners.insert())


class Owners(OfStore):
    def __init__(self, database: Database, store: str, *, names_teams: Callable[[], bool]) -> None:
        """`names_teams` says whether the settings do."""
        super().__init__(database, store)
        self._names_teams = names_teams
        self._has_teams: bool | None = None

    @property
    def has_teams(self) -> bool:
        """Whether the settings or any thread has named a team."""
        if self._names_teams():
            return True
        if self._has_teams is None:
            named = _KNOWN.where(owners.c.store == self.store, owners.c.team.not_in([_NO_TEAM, UNKNOWN_TEAM]))
            self._has_teams = bool(self.database.rows(named.limit(1)))
        return self._has_teams

    def recall(self, threads: list[Thread]) -> list[Thread]:
        """Give each thread that has lost its start the owner and team that it no longer names."""
        if any(thread.team not in (None, UNKNOWN_TEAM) for thread in threads):
            self._has_teams = True
        unsure = [thread for thread in threads if thread.lacks_start and not (thread.owner and thread.team)]
        known = self._known([thread.id for thread in unsure])
        for thread in unsure:
            owner, team, *_ = known.get(thread.id, _NOTHING)
            thread.owner, thread.lacks_start = thread.owner or owner, team is None
            thread.team = thread.team or team or (UNKNOWN_TEAM if team is None and self.has_teams else None)
        return threads

    def remember(self, thread_ids: Sequence[str], threads: Sequence[Thread]) -> None:
        """Part of the open transaction. An id that has no thread loses owner and team, since another may get it."""
        known, rows = self._known(list(thread_ids)), []
        for thread in threads:
            was = known.pop(thread.id, None)
            *_, customers, prints = was or _NOTHING
            row = {"owner": thread.owner, "team": _team(thread), "customers": _marks(thread, customers)}
            row["fingerprints"] = json.dumps(sorted(kept)) if (kept := _loaded(prints) | thread.fingerprints) else None
            if was != tuple(row.values()):
                rows.append(row | {"store": self.store, "thread_id": thread.id})
        rows += (
            {"owner": None, "team": None, "customers": known[key][2], "fingerprints": known[key][3]}
            | {"store": self.store, "thread_id": key}
            for key in self._on_record([key for key in known if any(known[key][2:])])
        )
        if outdated := [*known, *(row["thread_id"] for row in rows)]:
            self.database.change(_FORGET, in_store=self.store, threads=outdated)
        if len(rows) == 1:
            self.database.change(_ADD, **rows[0])
        elif rows:
            with self.database.write() as connection:
                connection.execute(_ADD.source, rows)

    def fingerprints(self, thread_id: str) -> set[tuple[Any, ...]]:
        return _loaded(self._known([thread_id]).get(thread_id, _NOTHING)[3])

    def listed_for_all(self, view: int) -> list[str]:
        """The threads whose team is lost, and which were indexed while the desk had no teams."""
        lost = sa.select(owners.c.thread_id).where(owners.c.store == self.store, owners.c.team.is_(None))
        listed = lost.join(indexed, indexed.c.thread_id == owners.c.thread_id)
        return [row[0] for row in self.database.rows(listed.where(indexed.c.view == view, indexed.c.team.is_(None)))]

    def _on_record(self, thread_ids: list[str]) -> list[str]:
        """Those of which the desk keeps something after they are deleted, so that an erasure has to find them."""
        select = sa.select(audit.c.thread_id).where(audit.c.store == self.store, audit.c.thread_id.in_(thread_ids))
        return [row[0] for row in self.database.rows(select.distinct())] if thread_ids else []

    def _known(self, thread_ids: list[str]) -> dict[str, tuple[str | None, ...]]:
        rows = self._rows(_READ, threads=thread_ids) if thread_ids else ()
        return {row.thread_id: tuple(row[1:]) for row in rows}


def customer_mark(salt: str, customer: str) -> str:
    """The name itself may be masked, and is then kept out of the index."""
    return digest([salt, customer])


def _marks(thread: Thread, earlier: str | None) -> str:
    asked = customers_in([pause.value for pause in thread.pauses])
    named = {*customers_at_top(thread.values), *customers_at_top(thread.metadata), *asked}
    return " ".join(sorted({*(earlier or "").split(), *(customer_mark(thread.id, name) for name in named)}))


def _loaded(fingerprints: str | None) -> set[tuple[Any, ...]]:
    return {*map(tuple, json.loads(fingerprints or "[]"))}


def _team(thread: Thread) -> str | None:
    if thread.lacks_start and thread.team in (None, UNKNOWN_TEAM):
        return None
    return thread.team or _NO_TEAM
