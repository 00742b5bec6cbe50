"""What people have said about each pause."""

from pausedesk.models.data import storable
from pausedesk.models.inbox import Comment
from pausedesk.store.desk.database import OfStore, record
from pausedesk.store.desk.tables import comments


class Comments(OfStore):
    def add(self, pause_id: str, comment: Comment) -> None:
        self.database.change(comments.insert(), **vars(comment), store=self.store, pause_id=pause_id)

    def on(self, pause_id: str) -> list[Comment]:
        """Oldest first."""
        select = comments.select().filter_by(store=self.store, pause_id=storable(pause_id)).order_by(comments.c.id)
        return [record(Comment, row) for row in self.database.rows(select)]
