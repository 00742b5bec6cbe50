"""Puts the webhooks' events into the outbox."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import now
from pausedesk.sections import WebhookSettings
from pausedesk.store.desk.database import BATCH
from pausedesk.store.desk.outbox import THIS, Outbox
from pausedesk.store.desk.tables import decisions, notices

# An endpoint's row of this kind is no event. It holds the id of the `last` decision that `catch_up` has seen, and the
# ids of those that were still `open`.
_MARK = {"of_kind": "mark", "key": ""}
_HERE = decisions.c.store == sa.bindparam("in_store")
_IDS = sa.select(decisions.c.id).where(_HERE)
_TOLD = _IDS.add_columns(decisions.c.pause_id, decisions.c.thread_id, decisions.c.status)
# Adding "" to the column makes SQLite go by the id, and not through all of the store's decisions.
_BY_ID = sa.select(*_TOLD.selected_columns).where(decisions.c.store + "" == sa.bindparam("in_store"))
_NEW = _BY_ID.where(decisions.c.id > sa.bindparam("last")).order_by(decisions.c.id).limit(BATCH)
_THESE = _BY_ID.where(decisions.c.id.in_(sa.bindparam("ids", expanding=True)))
_OPEN = _IDS.where(decisions.c.status == "recorded")


class Events:
    def __init__(self, outbox: Outbox, endpoints: Sequence[WebhookSettings]) -> None:
        self.outbox = outbox
        self.endpoints = {number: each for number, each in enumerate(endpoints, 1) if each.hears(outbox.source)}
        """Those that hear of this source, by their number in the settings. A URL can hold a secret."""

    def add(self, kind: str, data_by_key: Mapping[str, Mapping[str, Any]]) -> None:
        """Add those of the events that are new. Call it in the transaction of the act that they tell of."""
        self._add(self.endpoints.values(), kind, data_by_key)

    def tell(self, kind: str, decision: Any, suffix: str = "") -> None:
        self.add(kind, _of_decisions([decision], suffix))

    def catch_up(self, endpoint: WebhookSettings) -> None:
        """Add the events of the decisions that a process without this endpoint has recorded or finished."""
        outbox, target = self.outbox, endpoint.target
        if not (marks := outbox.rows(notices.select().where(THIS), target, **_MARK)):
            return outbox.add(target, "mark", {"": None}, sent_at=now())
        seen = marks[0].data if isinstance(marks[0].data, dict) else self._as_of(marks[0].created_at, target)
        new = outbox.rows(_NEW, target, last=seen["last"])
        ended = sorted(set(seen["open"]).difference(row.id for row in outbox.rows(_OPEN, target)))[:BATCH]
        finished = [*(outbox.rows(_THESE, target, ids=ended) if ended else ())]
        finished += (row for row in new if row.status != "recorded")
        still_open = {*seen["open"], *(row.id for row in new)}.difference(row.id for row in finished)
        mark = {"last": new[-1].id if new else seen["last"], "open": sorted(still_open.difference(ended))}
        if mark != marks[0].data:
            with outbox.database.write():
                self._add([endpoint], "decision.recorded", _of_decisions(new))
                self._add([endpoint], "decision.finished", _of_decisions(finished))
                outbox.change(notices.update().where(THIS), target, **_MARK, data=mark)
        return None

    def _as_of(self, moment: datetime, target: str) -> dict[str, Any]:
        """The first mark of an endpoint that was first seen at this moment."""
        before = _IDS.where(decisions.c.decided_at < moment)
        [(last,)] = self.outbox.rows(before.with_only_columns(sa.func.max(decisions.c.id)), target)
        was_open = before.where(decisions.c.finished_at.is_(None) | (decisions.c.finished_at >= moment))
        return {"last": last or 0, "open": [row.id for row in self.outbox.rows(was_open, target)]}

    def _add(self, endpoints: Iterable[WebhookSettings], kind: str, data_by_key: Mapping[str, Any]) -> None:
        moment = now()
        for endpoint in endpoints:
            if kind in endpoint.events and data_by_key:
                self.outbox.add(endpoint.target, kind, data_by_key, created_at=moment)


def _of_decisions(found: Sequence[Any], suffix: str = "") -> dict[str, dict[str, Any]]:
    return {
        f"{it.pause_id}/{it.id}{suffix}": {"decision_id": it.id, "pause_id": it.pause_id, "thread_id": it.thread_id}
        for it in found
    }
