"""The desk database as another process sees it, on a connection of its own."""

from dataclasses import dataclass
from functools import cached_property

from pausedesk.refunds.providers import provider_for
from pausedesk.settings import Settings
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.decisions import Decisions
from pausedesk.store.desk.launches import Launches
from pausedesk.store.refunds.ledger import Ledger

_open = {}


@dataclass
class Records:
    database: Database
    audit: AuditTrail
    decisions: Decisions
    launches: Launches
    ledger: Ledger
    settings: Settings

    @cached_property
    def provider(self):
        return provider_for(self.settings, self.database)


def records(desk):
    settings, store = desk.settings, desk.store_name
    location = settings.database or str((settings.home / "desk.sqlite").resolve())
    database = _open.get(location) or _open.setdefault(location, Database(location))
    audit = AuditTrail(database, store)
    ledger = Ledger(database, audit, store)
    return Records(database, audit, Decisions(database, store), Launches(database, store), ledger, settings)


def close_records():
    while _open:
        _open.popitem()[1].close()
