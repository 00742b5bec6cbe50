"""Reads the decisions of a period with their questions, a batch at a time."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from pausedesk.models.cases import Case
from pausedesk.models.data import DISPLAY_LIMIT, MASK, as_text, storable
from pausedesk.models.people import Scope
from pausedesk.models.threads import Pause, PauseKind
from pausedesk.store.desk.database import Database, on_days, visible
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.tables import audit, decisions, questions

_COLUMNS = ("id", "pause_id", "thread_id", "graph", "owner", "title", "path", "verdict", "answer", "reason")
_MORE = ("decided_by", "asked_at", "decided_at")
_VOTE = sa.and_(audit.c.pause_id == decisions.c.pause_id, audit.c.store == decisions.c.store, audit.c.action == "vote")


def cases(
    database: Database, store: str, scope: Scope | None, period: Period, ids: Sequence[int] | None = None
) -> Iterator[Case]:
    """Oldest first. Retrying a failure or giving it up decides no request, so those are left out."""
    vote = sa.select(audit.c.detail).where(_VOTE).order_by(audit.c.seq.desc()).limit(1).scalar_subquery()
    select = (
        sa.select(*(decisions.c[name] for name in (*_COLUMNS, *_MORE)), questions, vote.label("vote"))
        .outerjoin_from(decisions, questions, questions.c.decision == decisions.c.id)
        .where(
            # Written so that no index fits, and each batch is read on from the last by id, with no sorting.
            decisions.c.store + "" == store,
            decisions.c.status.in_(("recorded", "applied")),
            decisions.c.graph == storable(period.graph) if period.graph else sa.true(),
            on_days(decisions.c.decided_at, period.days),
            sa.true() if ids is None else decisions.c.id.in_(ids),
            visible(decisions, scope),
        )
    )
    for row in database.stream(select, decisions.c.id):
        if not (shown := json.loads(row.vote)["shown"])["error"]:
            yield _case(row, shown)


def is_whole(shown: Any) -> bool:
    """Whether a vote's audit entry can be trusted to have the question as it was asked."""
    return MASK not in (text := as_text(shown)) and len(text) < DISPLAY_LIMIT


def _case(row: sa.Row[Any], shown: dict[str, Any]) -> Case:
    kind: PauseKind = "breakpoint" if row.verdict in ("continue", "refuse") else "question"
    is_kept = row.decision is not None
    pause = Pause(
        id=row.pause_id,
        thread_id=row.thread_id,
        kind=kind,
        checkpoint_ns=shown["checkpoint_ns"],
        checkpoint_id=shown["checkpoint_id"],
        path=tuple(row.path),
        since=row.asked_at,
        value=row.value if is_kept else shown["value"],
        response_schema=row.response_schema,
    )
    return Case(
        thread_id=row.thread_id,
        graph=row.graph,
        owner=row.owner,
        title=row.title,
        pause=pause,
        is_whole=is_kept or is_whole(pause.value),
        verdict=row.verdict,
        answer=row.answer,
        reason=row.reason,
        decided_by=row.decided_by,
        decided_at=row.decided_at,
    )
