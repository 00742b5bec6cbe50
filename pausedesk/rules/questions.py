"""Chooses the entry of `[[questions]]` for a pause. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from pydantic import model_validator

from pausedesk.models.presentation import Presentation
from pausedesk.models.threads import Pause
from pausedesk.rules.matching import is_at, is_named

_NOTHING = "matches no loaded node, and no pause so far."


class QuestionSettings(Presentation, frozen=True):
    """It names its place as an automatic rule does, so what is unknown does not match."""

    source: str | None = None
    graph: str | None = None
    node: str | None = None

    def is_for(self, source: str) -> bool:
        return is_named(source, self.source)

    def matches(self, source: str, graph: str | None, path: tuple[str, ...]) -> bool:
        return self.is_for(source) and is_named(graph, self.graph) and is_at(path, self.node)

    @property
    def name(self) -> str:
        place = self.model_dump(include={"source", "graph", "node"}, exclude_none=True)
        return f"The entry of questions with {' and '.join(f'{key} = {name!r}' for key, name in place.items())}"

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if not (self.source or self.graph or self.node):
            raise ValueError("an entry needs a source, a graph or a node")
        return self


def presented(pause: Pause, entries: Sequence[QuestionSettings], source: str, graph: str | None) -> Pause:
    """The pause with the first entry that matches."""
    found = (entry for entry in entries if pause.kind == "question" and entry.matches(source, graph, pause.path))
    return replace(pause, presentation=entry) if (entry := next(found, None)) else pause


def unused(entries: Sequence[QuestionSettings], places: Iterable[tuple[str, str | None, tuple[str, ...]]]) -> list[str]:
    """Says which entries are chosen for none of these sources, graphs and paths."""
    matching = [[entry for entry in entries if entry.matches(*place)] for place in places]
    return [
        f"{entry.name} "
        + ("comes after another that matches all it does." if any(entry in each for each in matching) else _NOTHING)
        for entry in entries
        if not any(each[0] is entry for each in matching if each)
    ]
