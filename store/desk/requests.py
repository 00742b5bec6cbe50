"""The tool calls that agents have sent. Writers take turns, so `version` rises in the order of commit."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pausedesk.models.agent_requests import AgentRequest
from pausedesk.store.desk.columns import Moment
from pausedesk.store.desk.database import OfStore
from pausedesk.store.desk.erasing import blanking
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import OPEN, decisions, requests

_HERE = requests.c.store == sa.bindparam("in_store", type_=sa.Text)
_ROWS, _IDS = requests.select().where(_HERE), sa.select(requests.c.id).where(_HERE, ~requests.c.is_erased)
_CALLERS = requests.c.caller == sa.bindparam("of")
_THESE = Statement(_ROWS.where(requests.c.id.in_(sa.bindparam("ids", type_=sa.Text, expanding=True))))
_BY_KEY = Statement(_ROWS.where(_CALLERS, requests.c.key == sa.bindparam("key")))
_WAITING = Statement(
    sa.select(sa.func.count()).where(
        _HERE, OPEN, _CALLERS, requests.c.status == "pending", requests.c.due_at > sa.bindparam("now", type_=Moment)
    )
)
_OVERDUE = Statement(_IDS.where(OPEN, requests.c.due_at <= sa.bindparam("now", type_=Moment)))
_VERSION = Statement(sa.select(sa.func.coalesce(sa.func.max(requests.c.version), 0)).where(_HERE))
_CHANGED = Statement(sa.select(requests.c.id).where(_HERE, requests.c.version > sa.bindparam("after")))
_DECIDED = Statement(
    sa.select(decisions.c.thread_id)
    .join(requests, requests.c.id == decisions.c.thread_id)
    .where(decisions.c.store == sa.bindparam("in_store"), decisions.c.status == "recorded")
    .where((requests.c.status != "approved") | (decisions.c.verdict != "approve"))
)
_ADD, _CHANGE = Statement(requests.insert()), Statement(requests.update().where(requests.c.id == sa.bindparam("this")))
_FIXED = ("id", "caller", "key", "team", "submission", "created_at", "deadline_at")


class Requests(OfStore):
    def these(self, ids: Sequence[str]) -> list[AgentRequest]:
        """Without the erased ones."""
        return [each for each in self._records(AgentRequest, _THESE, ids=ids) if not each.is_erased] if ids else []

    def by_key(self, caller: str, key: str) -> AgentRequest | None:
        return next(iter(self._records(AgentRequest, _BY_KEY, of=caller, key=key)), None)

    def waiting(self, caller: str, moment: datetime) -> int:
        return int(self._rows(_WAITING, of=caller, now=moment)[0][0])

    def overdue(self, moment: datetime) -> list[str]:
        return [row.id for row in self._rows(_OVERDUE, now=moment)]

    def newly_decided(self) -> list[str]:
        """Those with a decision that does more than wait for the agent."""
        return [row.thread_id for row in self._rows(_DECIDED)]

    def version(self) -> int:
        return int(self._rows(_VERSION)[0][0])

    def changed(self, after: int) -> list[str]:
        return [row.id for row in self._rows(_CHANGED, after=after)]

    def scan(self, after: str | None, limit: int) -> list[str]:
        return [row.id for row in self._rows(_IDS.where(requests.c.id > (after or "")).order_by("id").limit(limit))]

    def count(self) -> int:
        return int(self._rows(_IDS.with_only_columns(sa.func.count()))[0][0])

    def add(self, request: AgentRequest) -> None:
        with self.database.write():
            self.database.change(_ADD, **vars(request), store=self.store, version=self.version() + 1)

    def save(self, request: AgentRequest) -> None:
        values = {name: value for name, value in vars(request).items() if name not in _FIXED}
        with self.database.write():
            self.database.change(_CHANGE, this=request.id, **values, version=self.version() + 1)

    def erase(self, request_id: str) -> None:
        with self.database.write():
            left: dict[str, Any] = {"submission": {}, "outcome": None, "is_erased": True, "version": self.version() + 1}
            self.database.change(blanking(requests, requests.c.id == request_id, **left))
