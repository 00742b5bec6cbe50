"""What people have said about each pause."""

from pausedesk.models.data import storable
from pausedesk.models.inbox import Comment
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.tables import comments


class Comments:
    def __init__(self, database: Database, store: str) -> None:
        self._database = database
        self._store = store

    def add(self, pause_id: str, comment: Comment) -> None:
        self._database.change(comments.insert(), **vars(comment), store=self._store, pause_id=pause_id)

    def on(self, pause_id: str) -> list[Comment]:
        """Oldest first."""
        select = comments.select().filter_by(store=self._store, pause_id=storable(pause_id)).order_by(comments.c.id)
        return [record(Comment, row) for row in self._database.rows(select)]
