"""Knows a store by its checkpoints, so that it keeps its records when it is moved, restored or called otherwise."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from uuid import uuid4

from pausedesk.errors import BadInput, Unavailable
from pausedesk.models import ids
from pausedesk.models.data import now
from pausedesk.models.threads import Thread
from pausedesk.settings import Settings
from pausedesk.store.checkpoints.store import CheckpointStore
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.processes import Processes
from pausedesk.store.desk.stores import KnownStore, KnownStores

log = logging.getLogger("pausedesk")


@dataclass(frozen=True)
class Naming:
    settings: Settings
    store: CheckpointStore | None
    database: Database

    def identify(self) -> KnownStore:
        """Until something is recorded under a new name, the question stays open: a restore may not have ended yet."""
        stores, store = KnownStores(self.database), self.store
        address = store.name if store else str(self.settings.server.url)
        in_home = address == str((self.settings.home / "checkpoints.sqlite").resolve())
        called = self.settings.store_name or ("home" if in_home else address)
        new = KnownStore(called=called, name=called, desk=uuid4().hex, address=address, database=self.database.place)
        known, earlier = (every := stores.all()).get(called), None
        if not (known and (known.has_moved or stores.has_records(called))):
            try:
                earlier = self._earlier(new, [each for each in every.values() if each.name != called], stores)
            except Unavailable:
                if known is None:
                    raise
        found = replace(new, name=same.name, desk=same.desk) if (same := earlier or known) else new
        self._require_one_address(found)
        if found != known:
            with self.database.write():
                # Another process may have been quicker.
                if (latest := stores.all().get(called)) and latest != known:
                    return replace(found, name=latest.name, desk=latest.desk)
                stores.put(found)
                if earlier:
                    moved = {"from": earlier.address, "to": address}
                    AuditTrail(self.database, found.name).append("settings", "store moved", moved)
                    log.warning("%s has the threads of %s, and so its decisions", called, earlier.called)
        return found

    def _require_one_address(self, found: KnownStore) -> None:
        """While both are in use, nothing tells a second way to one store from a copy of it."""
        for other in () if self.settings.store_name else Processes(self.database, found.name).all():
            if other.until > now() and other.database == found.database and other.address != found.address:
                raise BadInput(
                    f"{found.address} has the threads of {other.address}, for which this desk is running. If the "
                    f"store has moved, stop that first. If both lead to one store, set store_name = {found.name!r}. "
                    "If this is a copy, set another store_name"
                )

    def _earlier(self, new: KnownStore, others: list[KnownStore], stores: KnownStores) -> KnownStore | None:
        originals = {other.name for other in others if self._is_beside(new, other)}
        for name, other in {other.name: other for other in others if other.name not in originals}.items():
            # Two stores can have the same thread ids, but not checkpoints of the same microsecond in them.
            witnesses = stores.witnesses(name)
            for thread in self._read(list(witnesses)) if witnesses else ():
                checkpoints = (thread.first, thread.head, *(pause.checkpoint_id for pause in thread.pauses))
                if not witnesses[thread.id].isdisjoint(map(ids.microseconds, checkpoints)):
                    return other
        return None

    def _is_beside(self, new: KnownStore, other: KnownStore) -> bool:
        """Whether the other store is still this desk's, so that the new one is at most a copy of it."""
        if other.address == new.address or other.database != new.database:
            return False
        return bool(self.settings.store_name or (self.store and self.store.has_neighbour(other.address)))

    def _read(self, thread_ids: list[str]) -> list[Thread]:
        """Its imports are slow, and seldom needed."""
        if self.store:
            from pausedesk.store.checkpoints.backend import StoreBackend

            return StoreBackend(self.store).read(thread_ids)
        from pausedesk.connections.server.backend import ServerBackend
        from pausedesk.connections.server.client import Server

        with closing(Server(self.settings.server)) as server:
            return ServerBackend(server).read(thread_ids)
