"""The sources whose rows a person may list."""

from collections.abc import Mapping
from dataclasses import dataclass

from pausedesk.errors import BadInput, NotAllowed
from pausedesk.models.data import cut
from pausedesk.models.people import Person
from pausedesk.store.desk.shelves import Shelf


@dataclass(frozen=True)
class Shelves:
    by_source: Mapping[str, Shelf]

    def of(self, who: Person, source: str | None = None) -> list[Shelf]:
        """That of the source, or else all. A token that is tied to a source gets no other."""
        if who.source and source not in (None, "", who.source):
            raise NotAllowed(f"This token is for the source {who.source} only")
        if not (source := source or who.source):
            return list(self.by_source.values())
        if source not in self.by_source:
            known = "" if who.source else f" It has: {', '.join(self.by_source)}"
            raise BadInput(f"This desk has no source named {cut(source, 64)!r}.{known}")
        return [self.by_source[source]]
