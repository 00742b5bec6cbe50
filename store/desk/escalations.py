"""The requests of other teams that an escalation has opened to a person."""

import sqlalchemy as sa

from pausedesk.models.people import Scope
from pausedesk.store.desk.tables import decisions, pauses, votes


def escalated(scope: Scope | None, **row: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Whether the row is of a pause that was decided while it was escalated to them, or waits with their vote.

    The row gives those of `store`, `thread_id` and `pause_id` that must match.
    """
    if not (scope and scope.escalation_roles):
        return sa.false()
    roles = sorted(scope.escalation_roles)
    decided = sa.select(decisions.c.store, decisions.c.thread_id, decisions.c.pause_id)
    voted = sa.select(votes.c.store, pauses.c.thread_id, votes.c.pause_id).where(votes.c.pause_id == pauses.c.id)
    found = sa.union_all(
        decided.where(decisions.c.escalated_to.in_(roles)),
        voted.where(votes.c.voter == scope.name, pauses.c.escalate_to.in_(roles), pauses.c.due_at < votes.c.at),
    ).subquery()
    return sa.tuple_(*row.values()).in_(sa.select(*(found.c[name] for name in row)))
