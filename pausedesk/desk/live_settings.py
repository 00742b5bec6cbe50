"""Keeps a process's policy, people, groups and mask in step with its file, and no looser than any other process's.

Each `serve` and `worker` keeps its own version in the desk database. Every process obeys the strictest of its own, of
those that are running, and of the newest. One that has no version at all, as in the wrong folder, takes the newest.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from uuid import uuid4

from pausedesk.errors import BadInput, Unavailable
from pausedesk.models.data import now
from pausedesk.rules.controls import Controls, Membership, strictest
from pausedesk.settings import FILE, Settings
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.invited import InvitedRows
from pausedesk.store.desk.processes import Process, Processes
from pausedesk.store.desk.stores import KnownStore

log = logging.getLogger("pausedesk")

# How long a process that was killed still counts as running. One that runs says so three times as often.
LASTS = timedelta(seconds=15)
# A file is taken once it has stayed the same for this long, since an editor saves it in several writes.
SETTLED_SECONDS = 0.3
_parsed = lru_cache(16)(Controls.model_validate_json)


class LiveSettings:
    def __init__(
        self, settings: Settings, database: Database, stores: Sequence[KnownStore], *, only_follows: bool
    ) -> None:
        """It changes `settings` in place. One that `only_follows` puts nothing into force for others."""
        self._settings, self._database, self._only_follows = settings, database, only_follows
        self._rows = Processes(database, {store.name: store.address for store in stores})
        self.trail = AuditTrail(database, stores[0].name if len(stores) == 1 else "")
        """For entries that are about the whole desk."""
        self._own, self._bytes = settings.controls, settings.file.content
        where = {"folder": str(settings.file.folder), "database": stores[0].database, "address": ""}
        self._me = Process(id=uuid4().hex, controls="", since=now(), until=now(), **where)
        self._lock, self._is_running, self._is_told = threading.RLock(), False, False
        self._invalid: BadInput | None = None
        self._basis: object = None
        self.on_change: list[Callable[[], object]] = []
        """Each is called under the writers' lock, once the settings have changed."""
        self.disagreement: str | None = None
        self._borrowed: str | None = None
        if not (self._bytes or settings.model_fields_set & Controls.model_fields.keys()) and (rows := self._rows.all()):
            self._own, self._me = _parsed(rows[-1].controls), replace(self._me, folder=rows[-1].folder)
            if keys := ", ".join(self._own.differences(settings.controls)):
                self._borrowed = (
                    f"{settings.file.folder} has no {FILE}, or an empty one, so the desk's last settings for {keys} "
                    f"still hold. They came from {rows[-1].folder}"
                )

    def follow(self) -> list[str]:
        """Catch up with the file and with the other processes. Gives the keys that have changed."""
        with self._lock:
            self._reread()
            if not (self._is_told or self._only_follows):
                self._tell()
            rows = self._rows.all()
            others = [row for row in rows if row.id != self._me.id and self._binds(row, is_newest=row is rows[-1])]
            invited = InvitedRows(self._database).all() if self._settings.invitations else []
            if (basis := (self._own, self._borrowed, {row.controls for row in others}, invited)) == self._basis:
                return []
            in_force = strictest([self._own, *(_parsed(row.controls) for row in others)])
            in_force = in_force.with_people(
                {it.person: Membership(roles=frozenset(it.roles), teams=frozenset(it.teams)) for it in invited}
            )
            if changed := in_force.differences(self._settings.controls):
                with self._database.write():
                    for key in changed:
                        setattr(self._settings, key, getattr(in_force, key))
                    for listener in self.on_change:
                        listener()
            self._basis = basis
            self._note_disagreement(others)
            return changed

    @contextmanager
    def running(self) -> Iterator[None]:
        """Holds the other processes to this one's controls, for as long as `beat` is called."""
        with self._lock:
            self._is_running, self._is_told = True, False
            self.follow()
        try:
            yield
        finally:
            with self._lock, suppress(Unavailable):
                self._is_running = False
                self._rows.put(replace(self._me, until=now()), instead_of=[])

    def beat(self) -> None:
        """Raises while the file is invalid."""
        with self._lock:
            if self._me.until - now() < LASTS * 2 / 3:
                self._rows.put(me := replace(self._me, until=now() + LASTS), instead_of=[])
                self._me = me
            self.follow()
            if self._invalid:
                raise BadInput(f"{FILE} is not taken, and the earlier settings hold. {self._invalid}")

    def _binds(self, row: Process, *, is_newest: bool) -> bool:
        """One that has ended still counts if it set the newest: from another folder, or as a later serve or worker."""
        has_run_later = self._me.since < row.since < row.until
        return row.until > now() or (is_newest and (row.folder != self._me.folder or has_run_later))

    def _reread(self) -> None:
        file = self._settings.file
        if (content := file.read()) == self._bytes:
            return
        time.sleep(SETTLED_SECONDS)
        if content != file.read():
            return
        try:
            own = file.reread(content).controls
        except BadInput as error:
            self._invalid = error
        else:
            self._own, self._is_told, self._invalid = own, self._is_told and own == self._own, None
            self._borrowed, self._me = None, replace(self._me, folder=str(file.folder))
        self._bytes = content

    def _tell(self) -> None:
        if self._has_news(self._rows.all()):
            with self._database.write():
                if self._has_news(rows := self._rows.all()):
                    until = now() + LASTS * self._is_running
                    # Another machine's clock may be ahead.
                    since = max([now(), *(row.since + timedelta.resolution for row in rows)])
                    self._me = replace(self._me, controls=self._own.model_dump_json(), since=since, until=until)
                    self._rows.put(self._me, instead_of=[row.id for row in rows if row.until <= now()])
                    if rows and (changed := set(self._own.differences(before := _parsed(rows[-1].controls)))):
                        was, new = (each.model_dump(mode="json", include=changed) for each in (before, self._own))
                        self.trail.append("settings", "settings changed", {"before": was, "after": new})
        self._is_told = True

    def _has_news(self, rows: list[Process]) -> bool:
        """A command changes what is in force only where nothing runs, and only from the folder that set it."""
        if self._is_running or not rows:
            return True
        is_changed, is_moved = _parsed(rows[-1].controls) != self._own, rows[-1].folder != self._me.folder
        return is_changed != is_moved and all(row.until <= now() for row in rows)

    def _note_disagreement(self, others: list[Process]) -> None:
        differing = [(row, keys) for row in others if (keys := self._own.differences(_parsed(row.controls)))]
        said = (
            f"The desk also has other settings for {', '.join(keys)}, from a process in {row.folder}. The stricter hold"
            for row, keys in differing
        )
        self.disagreement = next(said, self._borrowed)
        if self.disagreement and self._is_running:
            log.warning("%s", self.disagreement)
