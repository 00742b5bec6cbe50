"""Lets only one desk decide for a store. A second would know neither the first one's policy nor its votes.

A desk that runs or votes leaves its mark on the machine. One that votes also leaves it in the store.
"""

import socket
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pausedesk.connections.interface import Connection
from pausedesk.errors import Refused
from pausedesk.models.people import Person
from pausedesk.rules.access import Access
from pausedesk.store.checkpoints.marks import MarkPlace
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.stores import KnownStores

WITNESSES = 3


class Mark(BaseModel):
    desk: str
    host: str | None
    """The machine that has the desk database, if that is a file."""
    database: str
    address: str
    """Of the store."""
    threads: list[str] = []
    """Some of the store's threads, since another project's store may later have the same address."""

    @property
    def place(self) -> tuple[str | None, str]:
        return self.host, self.database

    @property
    def exists(self) -> bool | None:
        """Whether that desk is still there, if this machine can tell."""
        return Path(self.database).exists() if self.host == socket.gethostname() else None


@dataclass(frozen=True)
class CustodyConflict:
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}"


@dataclass(frozen=True)
class Custody:
    mine: Mark
    on_machine: MarkPlace | None
    connection: Connection
    index: Index
    access: Access

    def objection(self) -> str | None:
        """Why this desk may not decide, if it may not."""
        return str(dispute) if (dispute := self.dispute()) else None

    def dispute(self) -> CustodyConflict | None:
        return self._dispute(_read(self.on_machine), _read(self.connection.mark))

    def keep(self, *, acts: bool = False) -> None:
        """Mark the store as this desk's, or raise."""
        here, there = _read(self.on_machine), _read(self.connection.mark)
        if why := self._dispute(here, there):
            raise Refused(str(why))
        # A vote leaves it to the background work to renew the witnesses.
        is_mine = acts and here and here.threads and here.model_copy(update={"threads": []}) == self.mine
        if self.on_machine and not is_mine and here != (mark := self._with_witnesses()):
            self.on_machine.write(mark.model_dump_json())
        # Under the hand-off the store is not the desk's to write, and the application names the one desk that it obeys.
        if acts and self.connection.mark and not self.connection.for_application and there != self.mine:
            self.connection.mark.write(self.mine.model_dump_json())

    def take_over(self, who: Person) -> bool:
        """False if no other desk had the store."""
        self.access.require(who, "administer")
        if not (why := self.dispute()):
            return False
        if self.on_machine:
            self.on_machine.write(self._with_witnesses().model_dump_json())
        if self.connection.mark and (_read(self.connection.mark) or not self.connection.for_application):
            self.connection.mark.write(self.mine.model_dump_json())
        if self.objection():
            raise Refused("The other desk's mark cannot be replaced. Run this with the right to write to the store")
        self.connection.tables.trail.append(who.name, "store taken over", {"from": why.cause})
        return True

    def _with_witnesses(self) -> Mark:
        threads = self.index.thread_ids(unfinished=False, after=None, limit=WITNESSES)
        return self.mine.model_copy(update={"threads": threads})

    def _dispute(self, here: Mark | None, there: Mark | None) -> CustodyConflict | None:
        if there and self._had_this_place(there):
            return CustodyConflict(
                f"An earlier desk at {there.database} has decided for this store, and its votes are gone",
                "This one would let what was rejected be approved, so it only looks. Restore that desk, or run "
                "`pausedesk take-over` here",
            )
        if there and self._is_another(there):
            other = there
        elif here and self._is_another(here) and here.exists is not False and self._is_for_this_store(here):
            other = here
        else:
            return None
        return CustodyConflict(
            f"Another desk decides for this store: {other.database}{f' on {other.host}' if other.host else ''}",
            "This one knows neither its policy nor its votes, so it only looks. Decide there, or if that desk is "
            "given up, run `pausedesk take-over` here",
        )

    def _had_this_place(self, mark: Mark) -> bool:
        is_new = mark.place == self.mine.place and mark.desk != self.mine.desk
        stores = KnownStores(self.connection.tables.database)
        return is_new and all(known.desk != mark.desk for known in stores.all().values())

    def _is_another(self, mark: Mark) -> bool:
        if mark.place == self.mine.place:
            return False
        # With the same id, this desk was moved or copied. A copy counts while the original is there for the same store.
        return mark.desk != self.mine.desk or (mark.address == self.mine.address and bool(mark.exists))

    def _is_for_this_store(self, mark: Mark) -> bool:
        return not mark.threads or bool(self.connection.backend.read(mark.threads))


def _read(place: MarkPlace | None) -> Mark | None:
    try:
        return Mark.model_validate_json(text) if place and (text := place.read()) else None
    except ValidationError:
        return None
