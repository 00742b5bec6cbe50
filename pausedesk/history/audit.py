"""Reading, exporting and verifying the audit trail."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pausedesk.errors import BadInput
from pausedesk.history.audit_sentences import Describer, describe
from pausedesk.history.export import Export
from pausedesk.models.data import MASK, as_text, storable
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.decisions import AuditEntry
from pausedesk.models.inbox import Page
from pausedesk.models.people import Person, same_name
from pausedesk.rules.access import Access
from pausedesk.rules.masking import WithMasks
from pausedesk.store.desk.audit import AuditQuery, AuditTrail
from pausedesk.store.desk.chain import Verification
from pausedesk.store.desk.shelves import Shelves, sources_by_store

_EXPORTED = list(dict.fromkeys(("seq", "at", "actor", "action", "summary", *AuditEntry.__dataclass_fields__)))


@dataclass(frozen=True, kw_only=True)
class Filter:
    days: Days = ALL_DAYS
    source: str | None = None
    person: str = ""
    thread_id: str = ""


@dataclass(frozen=True)
class Audit:
    access: Access
    trail: AuditTrail
    shelves: Shelves
    with_masks: WithMasks
    describers: Sequence[Describer]

    def page(self, who: Person, wanted: Filter, *, limit: int, offset: int = 0) -> Page[AuditEntry]:
        """Newest first."""
        scope = self.access.require(who, "read")
        page = self.trail.page(self._query(who, wanted), scope, limit=limit, offset=offset)
        return replace(page, items=list(self.shown(page.items, skipping=True)))

    def as_stored(self, who: Person, wanted: Filter) -> Iterator[AuditEntry]:
        """Oldest first. Each must go through `shown` before a person sees it."""
        return self.trail.entries(self._query(who, wanted), self.access.require(who, "read"))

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
            else replace(result, entries=self.trail.page(AuditQuery(), scope, limit=0).total, erased=0)
        )

    def shown(self, entries: Iterable[AuditEntry], *, skipping: bool = False) -> Iterator[AuditEntry]:
        """Masked, and each with its summary."""
        sources = sources_by_store(self.shelves.by_source.values())
        entries = (replace(entry, source=sources.get(entry.store)) for entry in entries)
        for entry in (show(entry) for entry, show in self.with_masks(entries, skipping=skipping)):
            yield replace(entry, summary=describe(entry, self.describers), masked=MASK in as_text(entry.detail))

    def _query(self, who: Person, wanted: Filter) -> AuditQuery:
        shelves = self.shelves.of(who, wanted.source) if who.source or wanted.source or wanted.thread_id else ()
        return AuditQuery(
            days=wanted.days,
            actor=storable(same_name(wanted.person)),
            thread_id=storable(wanted.thread_id),
            stores=tuple(shelf.store for shelf in shelves),
        )
