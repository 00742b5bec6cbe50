"""The layouts that people have saved for their files."""

from typing import Any

from pausedesk.store.desk.database import Database
from pausedesk.store.refunds.tables import layouts


def every(database: Database) -> list[dict[str, Any]]:
    return [row.content | {"name": row.name} for row in database.rows(layouts.select().order_by(layouts.c.name))]


def add(database: Database, name: str, content: dict[str, Any]) -> None:
    database.change(layouts.insert().values(name=name, content=content))


def remove(database: Database, name: str) -> None:
    database.change(layouts.delete().filter_by(name=name))
