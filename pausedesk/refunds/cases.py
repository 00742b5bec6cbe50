"""The refunds that a tier approved without a pause, as cases to try another policy on."""

from collections.abc import Iterator

from pausedesk.graphs.refund.worker import title_of
from pausedesk.models.cases import Case
from pausedesk.models.data import ERASED
from pausedesk.models.people import Scope
from pausedesk.models.threads import Pause
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.insights import Period
from pausedesk.store.refunds.refund_list import approved_by_nobody


def automatic_cases(database: Database, store: str, scope: Scope | None, period: Period) -> Iterator[Case]:
    for row in approved_by_nobody(database, store, scope, period):
        facts = {
            key: getattr(row, key) for key in ("request_id", "payment_id", "payment_amount", "cumulative", "reason")
        }
        # It had no flag, or it would have paused.
        value = {
            "type": "pausedesk.approval",
            "title": title_of(row.request_id, row.reason),
            "amount": row.requested,
            "currency": row.currency,
            "customer": row.customer_id,
            "requested_by": row.requested_by,
            "risk": "low",
            "details": {"refund": facts},
        }
        place = {"checkpoint_ns": "", "checkpoint_id": "", "thread_id": row.thread_id}
        yield Case(
            thread_id=row.thread_id,
            graph=row.graph,
            owner=row.owner,
            title=f"Refund {row.request_id}",
            pause=Pause(id="", kind="question", path=("refund", "approve"), since=row.at, value=value, **place),
            is_whole=row.requested_by != ERASED,
            verdict="approve",
            answer={"approved": True, "amount": row.requested},
            reason="",
            decided_by=[],
            decided_at=row.at,
        )
