"""The file that a person is importing, with what they have said of it. It outlasts a reload and other pages."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import uuid4

import streamlit as st

from pausedesk.dashboard import session
from pausedesk.dashboard.identity import who
from pausedesk.refunds.files.cells import Kind

T = TypeVar("T")
KEPT_SECONDS = 3600


@dataclass
class Draft:
    kind: Kind
    name: str
    data: bytes
    id: str = field(default_factory=lambda: uuid4().hex)
    answers: dict[Hashable, Any] = field(default_factory=dict)
    used_at: float = field(default_factory=time.monotonic)
    is_over: bool = False
    """Whether it is imported or discarded."""

    def ask(self, question: Hashable, draw: Callable[[str], T], default: Any = None, *, wording: Hashable = "") -> T:
        """Draw a widget, given its key, that starts from the last answer. New `wording` needs a new widget."""
        if (key := f"answer-{self.id}-{hash((question, wording))}") not in st.session_state:
            st.session_state[key] = self.answers.get(question, default)
        self.answers[question] = answer = draw(key)
        return answer


# Each person's latest, until it is imported or has lain unused for an hour.
_drafts: dict[tuple[str, str], Draft] = {}


def current() -> Draft | None:
    """A tab keeps to its own. A new one takes up the person's latest."""
    owner = str(session.desk().settings.home), who().name
    for name, draft in list(_drafts.items()):
        if draft.is_over or time.monotonic() - draft.used_at > KEPT_SECONDS:
            _drafts.pop(name, None)
    found: Draft | None = st.session_state.setdefault("import-draft", _drafts.get(owner))
    if found and not found.is_over:
        _drafts[owner], found.used_at = found, time.monotonic()
    return found


def begin(draft: Draft | None) -> None:
    if earlier := st.session_state.get("import-draft"):
        earlier.is_over = True
    st.session_state["import-draft"] = draft
