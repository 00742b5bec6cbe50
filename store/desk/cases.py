"""Reads the decisions of a period with their questions, a batch at a time."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from pausedesk.models.cases import Case
from pausedesk.models.data import storable
from pausedesk.models.people import Scope
from pausedesk.store.desk.database import from_first_on, visible
from pausedesk.store.desk.insights import Period, asked_in, pause_of
from pausedesk.store.desk.shelves import Shelf
from pausedesk.store.desk.tables import decisions, questions

_DECIDED = ("graph", "owner", "title", "tier", "verdict", "answer", "reason", "decided_by", "decided_at")


def cases(shelf: Shelf, scope: Scope | None, period: Period, ids: Sequence[int] | None = None) -> Iterator[Case]:
    """Oldest first. Retrying a failure or giving it up decides no request, so those are left out."""
    select = (
        sa.select(*(decisions.c[name] for name in ("id", "asked_at", *_DECIDED)), questions)
        .join_from(decisions, questions, asked_in(decisions) & (questions.c.kind != "error"))
        .where(
            # Written so that no index fits, and each batch is read on from the last by id, with no sorting.
            decisions.c.store + "" == shelf.store,
            decisions.c.status.in_(("recorded", "applied")),
            decisions.c.graph == storable(period.graph) if period.graph else sa.true(),
            from_first_on(decisions.c.id, decisions.c.decided_at, period.days),
            sa.true() if ids is None else decisions.c.id.in_(ids),
            visible(decisions, scope),
        )
    )
    for row in shelf.database.stream(select, decisions.c.id):
        decided = {name: getattr(row, name) for name in _DECIDED}
        yield Case(source=shelf.source, thread_id=row.thread_id, pause=pause_of(row), is_whole=row.is_whole, **decided)
