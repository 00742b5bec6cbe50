"""What people have said of their files, kept for later files with the same headers."""

from dataclasses import dataclass
from typing import Any

from pausedesk.desk.launcher import team_for
from pausedesk.errors import BadInput, NotFound, Refused
from pausedesk.models.people import Person
from pausedesk.models.refunds import PERMISSION
from pausedesk.people.permits import Permits
from pausedesk.refunds.files.layouts import Layout
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database
from pausedesk.store.refunds import layouts

MAX_NAME_LENGTH = 60


def content_of(layout: Layout) -> dict[str, Any]:
    names = ("kind", "headers", "columns", "values", "filled", "unrelated", "options")
    return {name: getattr(layout, name) for name in names}


def summary_of(layout: Layout) -> str:
    said = [f"{name}={given}" for name, given in (layout.columns | layout.options).items()]
    said += [f"{name}:{value}={means}" for name, values in layout.values.items() for value, means in values.items()]
    said += [f"in doubt if {header} is filled" for header in layout.filled]
    return ", ".join(said + [f"{header} is unrelated" for header in layout.unrelated])


@dataclass(frozen=True)
class SavedLayouts:
    permits: Permits
    database: Database
    audit: AuditTrail

    def all(self, who: Person) -> list[Layout]:
        self.permits.access.require(who, PERMISSION)
        return [Layout(**row) for row in layouts.every(self.database)]

    def save(self, who: Person, name: str, layout: Layout) -> None:
        """It takes the place of any other for the same headers."""
        with self.permits.attempt(who, PERMISSION, "save a layout"), self.database.write():
            if not (name.isprintable() and 0 < len(name := name.strip()) <= MAX_NAME_LENGTH):
                raise BadInput(f"A layout's name has 1 to {MAX_NAME_LENGTH} characters, all visible")
            content = content_of(layout)
            for other in self.all(who):
                if other == Layout(name=name, **content):
                    return
                if (other.kind, other.headers) == (layout.kind, layout.headers):
                    layouts.remove(self.database, other.name)
                elif other.name == name:
                    raise Refused(f"The layout {name!r} is for files with other headers. Choose another name")
            layouts.add(self.database, name, content)
            self._record(who, "layout saved", {"name": name, **content})

    def remove(self, who: Person, name: str) -> None:
        with self.permits.attempt(who, PERMISSION, "remove a layout"), self.database.write():
            if name not in (layout.name for layout in self.all(who)):
                raise NotFound(f"No layout is saved as {name!r}")
            layouts.remove(self.database, name)
            self._record(who, "layout removed", {"name": name})

    def _record(self, who: Person, action: str, detail: dict[str, object]) -> None:
        self.audit.append(who.name, action, detail, owner=who.name, team=team_for(who, None))
