"""The decided cases that one person may see, and their export as a data set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import merge
from itertools import chain
from typing import Any

from pausedesk.errors import NotFound, Unreadable
from pausedesk.formats import format_of
from pausedesk.history.export import Export
from pausedesk.history.thread import ThreadHistory
from pausedesk.models.cases import Case
from pausedesk.models.data import ERASED
from pausedesk.models.people import Person
from pausedesk.models.threads import Shows
from pausedesk.plugin import Rulebook
from pausedesk.rules.access import Access
from pausedesk.rules.masking import WithMasks
from pausedesk.rules.questions import QuestionSettings, presented
from pausedesk.store.desk.cases import cases
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.shelves import Shelves

_EXPORTED = (
    *("thread_id", "pause_id", "graph", "node", "question", "state", "verdict", "answer", "edits", "reason"),
    *("decided_by", "by_people", "asked_at", "decided_at", "source"),
)


@dataclass(frozen=True)
class Record:
    access: Access
    shelves: Shelves
    rulebook: Rulebook
    masks: WithMasks
    history_of: Callable[[str], ThreadHistory]
    questions: Sequence[QuestionSettings]

    def cases(self, who: Person, period: Period, *, unasked: bool = False) -> Iterator[Case]:
        """Not masked. With `unasked`, also what graphs approved without pausing."""
        scope, shelves = self.access.require(who, "read"), self.shelves.of(who, period.source)
        plugins = {plugin for shelf in shelves if unasked for plugin in self.rulebook.plugins(shelf.source).values()}
        asked = merge(*(cases(shelf, scope, period) for shelf in shelves), key=lambda case: case.decided_at)
        shown = (replace(it, pause=presented(it.pause, self.questions, it.source, it.graph)) for it in asked)
        return chain(shown, *(plugin.unasked(scope, period) for plugin in plugins))

    def with_masks(self, found: Iterable[Case]) -> Iterator[tuple[Case, Shows]]:
        return ((case, shown.knowing(case.pause.value, case.answer)) for case, shown in self.masks(found))

    def data_set(self, who: Person, period: Period) -> Export:
        """Each decision with its question and its graph's state, masked, oldest first."""
        return Export(_EXPORTED, (self._row(who, *each) for each in self.with_masks(self.cases(who, period))))

    def _row(self, who: Person, case: Case, shown: Shows) -> dict[str, Any]:
        pause = case.pause
        try:
            state = self.history_of(case.source).state(who, case.thread_id, pause.checkpoint_id)
        except (NotFound, Unreadable):
            state = ERASED if pause.value == ERASED else None
        return {
            "thread_id": case.thread_id,
            "pause_id": pause.id,
            "graph": case.graph,
            "node": "/".join(pause.path),
            "question": shown(pause).value,
            "state": shown(state),
            "verdict": case.verdict,
            "answer": shown(case.answer),
            "edits": shown(format_of(pause).edits(case.answer)),
            "reason": shown(case.reason),
            "decided_by": case.decided_by,
            "by_people": case.is_peoples,
            "asked_at": pause.since,
            "decided_at": case.decided_at,
            "source": case.source,
        }
