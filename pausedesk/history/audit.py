"""Reading, exporting and verifying the audit trail."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pausedesk.errors import BadInput
from pausedesk.history.audit_sentences import Describer, describe
from pausedesk.history.export import Export
from pausedesk.models.data import MASK, as_text, storable
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.decisions import AuditEntry
from pausedesk.models.inbox import Page
from pausedesk.models.people import Person, same_name
from pausedesk.rules.access import Access
from pausedesk.rules.masking import Masks
from pausedesk.store.desk.audit import AuditQuery, AuditTrail, Verification

BATCH = 200
_EXPORTED = list(dict.fromkeys(("seq", "at", "actor", "action", "summary", *AuditEntry.__dataclass_fields__)))


@dataclass(frozen=True, kw_only=True)
class Filter:
    days: Days = ALL_DAYS
    person: str = ""
    thread_id: str = ""

    def query(self) -> AuditQuery:
        return AuditQuery(days=self.days, actor=storable(same_name(self.person)), thread_id=storable(self.thread_id))


@dataclass(frozen=True)
class Audit:
    access: Access
    trail: AuditTrail
    masks: Masks
    describers: Sequence[Describer]

    def page(self, who: Person, wanted: Filter, *, limit: int, offset: int = 0) -> Page[AuditEntry]:
        """Newest first."""
        scope = self.access.require(who, "read")
        page = self.trail.page(wanted.query(), scope, limit=limit, offset=offset)
        return replace(page, items=list(self.shown(page.items)))

    def as_stored(self, who: Person, wanted: Filter) -> Iterator[AuditEntry]:
        """Oldest first. Each must go through `shown` before a person sees it."""
        return self.trail.entries(wanted.query(), self.access.require(who, "read"))

    def export(self, who: Person, wanted: Filter) -> Export:
        """Rows for a file, oldest first."""
        entries = self.shown(self.as_stored(who, wanted))
        return Export(_EXPORTED, ({key: getattr(entry, key) for key in _EXPORTED} for entry in entries))

    def verify(self, who: Person, kept_head: str | None = None) -> Verification:
        """Checks every team's entries, but counts only those that this person sees."""
        scope = self.access.require(who, "read")
        if kept_head is not None and not re.fullmatch("[0-9a-f]{64}", kept_head := kept_head.strip().lower()):
            raise BadInput("A head is the 64 hexadecimal digits that an earlier check gave")
        result = self.trail.verify(kept_head)
        return (
            result
            if scope is None or result.problem
            else replace(result, entries=self.trail.page(AuditQuery(), scope, limit=0).total)
        )

    def shown(self, entries: Iterable[AuditEntry]) -> Iterator[AuditEntry]:
        """Masked, and each with its summary."""
        entries = iter(entries)
        while batch := list(islice(entries, BATCH)):
            masks = self.masks(entry.thread_id for entry in batch)
            for entry in (masks(entry.thread_id).record(entry) for entry in batch):
                yield replace(entry, summary=describe(entry, self.describers), masked=MASK in as_text(entry.detail))
