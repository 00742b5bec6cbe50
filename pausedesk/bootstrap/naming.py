"""Knows a store by its checkpoints, so that it keeps its records when it is moved, restored or called otherwise."""

import logging
from dataclasses import dataclass, replace
from uuid import uuid4

from pausedesk.connections.kinds import Site
from pausedesk.errors import BadInput, DeskError
from pausedesk.models import ids
from pausedesk.models.data import now
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.sections import SourceSettings
from pausedesk.settings import Settings
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.processes import Processes
from pausedesk.store.desk.stores import KnownStore, KnownStores

log = logging.getLogger("pausedesk")

_NAMED = "source "


def identify(settings: Settings, database: Database) -> dict[str, KnownStore]:
    """By source."""
    sources, every = settings.each_source, KnownStores(database).all()
    found = {name: known for name, source in sources.items() if (known := every.get(_called(source)))}
    places = {Site(source).address: name for name, source in sources.items()}
    for name, known in found.items():
        if (other := places.get(known.address, name)) != name and not sources[name].store_name:
            raise BadInput(
                f"Bad setting: the source {name} was at {known.address}, where {other} is now, and nothing tells which "
                f"of them its decisions belong to. To rename it, first start the desk with {other} and without {name}"
            )
    for name, source in sources.items():
        beside = [known for key, known in found.items() if key != name]
        found[name] = Naming(source, Site(source), database, beside, len(sources) > 1).identify()
    for name, known in found.items():
        if twin := next((key for key, other in found.items() if key != name and other.name == known.name), None):
            raise BadInput(
                f"Bad setting: the sources {name} and {twin} would share the decisions of {known.name}. Give the one "
                "that is a copy a store_name of its own"
            )
    return {name: found[name] for name in sources}


def _called(source: SourceSettings) -> str:
    if source.store_name or source.name != DEFAULT_SOURCE:
        return source.store_name or _NAMED + source.name
    address = Site(source).address
    return "home" if address == str((source.home / "checkpoints.sqlite").resolve()) else address


@dataclass(frozen=True)
class Naming:
    settings: SourceSettings
    site: Site
    database: Database
    beside: list[KnownStore]
    """The stores of the desk's other sources, of which this one is at most a copy."""
    is_one_of_several: bool

    def identify(self) -> KnownStore:
        """Until something is recorded under a new name, the question stays open: a restore may not have ended yet."""
        stores, address, called = KnownStores(self.database), self.site.address, _called(self.settings)
        is_first = self.settings.name == DEFAULT_SOURCE and all(other.salt for other in self.beside)
        known, earlier, desk = (every := stores.all()).get(called), None, uuid4().hex
        # A store that was renamed keeps its records under the name that it had.
        name = f"{called} {desk[:8]}" if any(each.name == called for each in every.values()) else called
        new = KnownStore(
            called=called,
            name=name,
            desk=desk,
            address=address,
            database=self.database.place,
            salt="" if is_first else name,
        )
        if not (known and (known.has_moved or stores.has_records(called))):
            try:
                taken = {other.name for other in (*self.beside, known) if other}
                earlier = self._earlier(new, [each for each in every.values() if each.name not in taken], stores)
            except DeskError:
                if known is None and not self.is_one_of_several:
                    raise
        found = replace(new, name=same.name, desk=same.desk, salt=same.salt) if (same := earlier or known) else new
        self._require_one_address(found)
        if found != known:
            with self.database.write():
                # Another process may have been quicker.
                if (latest := stores.all().get(called)) and latest != known:
                    return replace(found, name=latest.name, desk=latest.desk, salt=latest.salt)
                stores.put(found)
                if earlier and earlier.address == address and self.settings.name != DEFAULT_SOURCE:
                    # Its old name is free for another source.
                    if earlier.called.startswith(_NAMED):
                        stores.forget(earlier.called)
                elif earlier:
                    moved = {"from": earlier.address, "to": address}
                    AuditTrail(self.database, found.name).append("settings", "store moved", moved)
                    log.warning("%s has the threads of %s, and so its decisions", called, earlier.called)
        return found

    def _require_one_address(self, found: KnownStore) -> None:
        """While both are in use, nothing tells a second way to one store from a copy of it."""
        for other in () if self.settings.store_name else Processes(self.database, {found.name: found.address}).all():
            if other.until > now() and other.database == found.database and other.address != found.address:
                raise BadInput(
                    f"{found.address} has the threads of {other.address}, for which this desk is running. If the "
                    f"store has moved, stop that first. If both lead to one store, set store_name = {found.name!r}. "
                    "If this is a copy, set another store_name"
                )

    def _earlier(self, new: KnownStore, others: list[KnownStore], stores: KnownStores) -> KnownStore | None:
        for other in others if self.settings.name != DEFAULT_SOURCE and not self.settings.store_name else ():
            # The source has only been given a name, or another one.
            if (other.address, other.database) == (new.address, new.database):
                return other
        originals = {other.name for other in others if self._is_beside(new, other)}
        for name, other in {other.name: other for other in others if other.name not in originals}.items():
            # Two stores can have the same thread ids, but not checkpoints of the same microsecond in them.
            witnesses = stores.witnesses(name)
            for thread in self.site.read(list(witnesses)) if witnesses else ():
                checkpoints = (thread.first, thread.head, *(pause.checkpoint_id for pause in thread.pauses))
                if not witnesses[thread.id].isdisjoint(map(ids.microseconds, checkpoints)):
                    return other
        return None

    def _is_beside(self, new: KnownStore, other: KnownStore) -> bool:
        """Whether the other store is still this desk's, so that the new one is at most a copy of it."""
        if other.address == new.address or other.database != new.database:
            return False
        return bool(self.settings.store_name or self.site.has_neighbour(other.address))
