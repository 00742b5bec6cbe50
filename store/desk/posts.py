"""The messages that have been posted for one store's pauses, and which of them have to be drawn again."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from pausedesk.models.data import digest, now
from pausedesk.store.desk.database import OfStore, Select
from pausedesk.store.desk.listing import NEVER
from pausedesk.store.desk.outbox import Outbox
from pausedesk.store.desk.tables import claims, decisions, pauses, posts, votes

UPDATES = "slack updates"
"""The outbox's target. An item's data is a pause's id."""
# A pause that has been decided can open again, as when its node refuses the answer.
AFTERWARDS = timedelta(days=1)


@dataclass(frozen=True, kw_only=True)
class Post:
    pause_id: str
    channel: str
    ts: str
    drawn: str
    """A hash of what the message shows."""


class Posts(OfStore):
    def get(self, pause_id: str) -> Post | None:
        select = sa.select(*posts.c["pause_id", "channel", "ts", "drawn"]).where(self._is(pause_id))
        return next((Post(**row._asdict()) for row in self.database.rows(select)), None)

    def add(self, pause_id: str, channel: str, ts: str, drawn: str = "") -> None:
        with self.database.write():
            if not self.get(pause_id):
                post = Post(pause_id=pause_id, channel=channel, ts=ts, drawn=drawn)
                self.database.change(posts.insert(), **vars(post), store=self.store, stamp="", until=NEVER)

    def save(self, post: Post) -> None:
        self.database.change(posts.update().where(self._is(post.pause_id)).values(drawn=post.drawn))

    def queue(self, pause_id: str) -> None:
        Outbox(self.database, self.store).add(UPDATES, "update", {f"{pause_id}-{uuid4().hex}": pause_id})

    def queue_changed(self, view: int) -> None:
        """Those whose pause, votes, claim, decision or view is otherwise than when they were last queued."""

        def of(table: sa.Table, column: sa.ColumnElement[Any]) -> Select:
            return sa.select(column).where(table.c.store == self.store, table.c.pause_id == posts.c.pause_id)

        listed = sa.select(pauses.c.lane).where(pauses.c.view == view, pauses.c.id == posts.c.pause_id)
        facts = [
            listed,
            of(decisions, decisions.c.status).order_by(decisions.c.id.desc()).limit(1),
            listed.where(pauses.c.due_at < now()),
            listed.with_only_columns(pauses.c.needed),
            of(decisions, sa.func.max(decisions.c.id)),
            of(votes, sa.func.max(votes.c.id)),
            of(claims, claims.c.holder).where(claims.c.until > now()),
        ]
        select = sa.select(posts.c.pause_id, posts.c.stamp, *(fact.scalar_subquery() for fact in facts))
        rows = self.database.rows(select.where(posts.c.store == self.store, posts.c.until > now()))
        for pause_id, was, *found in rows:
            if (stamp := digest([view, *found])) != was:
                is_open = found[0] in ("waiting", "trouble") or found[1] == "recorded"
                change = posts.update().where(self._is(pause_id))
                with self.database.write():
                    self.database.change(change.values(stamp=stamp, until=NEVER if is_open else now() + AFTERWARDS))
                    self.queue(pause_id)

    def waiting_teams(self, view: int) -> set[str]:
        select = sa.select(pauses.c.team).where(pauses.c.view == view, pauses.c.lane == "waiting").distinct()
        return {row.team for row in self.database.rows(select) if row.team}

    def _is(self, pause_id: str) -> sa.ColumnElement[bool]:
        return sa.and_(posts.c.store == self.store, posts.c.pause_id == pause_id)
