"""A key that is masked later hides all that it would have hidden from the start."""

import re
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from langgraph.types import interrupt

from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.models.data import MASK
from pausedesk.models.decisions import Reply
from pausedesk.rules import quotes
from pausedesk.store.desk.insights import Period
from tests.support.acting import ADMIN, REVIEWER_1, add_payment, decide, listed, request_refund
from tests.support.desks import open_desk
from tests.support.foreign import config
from tests.support.places import Place
from tests.support.seeing import links, lists, showing
from tests.support.shapes import chain

KEYS = ["id", "note", "memo", "pin", "home"]
# Each word of a generated value starts with this letter, which the desk itself never writes.
WORD = re.compile(r"ж\w*")


def test_a_reason_that_quotes_a_masked_id(place):
    with open_desk(place.settings(mask=["customer_id"])) as desk:
        add_payment(desk, customer="customer-17")
        decide(desk, asked := request_refund(desk, reason="zq7 says that customer-17 paid zq7 twice"))
    with open_desk(place.settings(mask=["customer_id", "reason"])) as desk:
        assert showing("zq7", lists(desk, "reviewer-1") | links(desk, "reviewer-1", ["refund-R1"], [asked])) == {}


def test_a_running_desk_forgets_what_it_found_under_the_earlier_keys(saver, make_desk):
    graph = chain(tell=lambda state: {"order": f"{state['order']['card']}, pin=12"}).compile(saver)
    graph.invoke({"order": {"card": "4242"}}, config())
    reader = make_desk(foreign=True, mask=["other"]).history.reader
    assert (reader.secrets.mask.hide("pin=12"), reader.shown("4242", "t")) == ("pin=12", "4242")
    reader.secrets.mask.keys |= {"card", "pin"}
    assert (reader.secrets.mask.hide("pin=12"), reader.shown("4242", "t")) == (f"pin={MASK}", MASK)


@st.composite
def values(draw):
    """Values that quote each other, whole or overlapping, and that are short, long, nested or in need of escapes."""
    count = iter(range(10**6))

    def text(*quotable):
        words = st.sampled_from([1, 2, 12]).map(lambda size: " ".join(f"ж{next(count)}x" for _ in range(size)))
        parts = draw(st.lists(st.one_of(words, *map(st.just, quotable)), min_size=1, max_size=4))
        return draw(st.sampled_from([" ", ", ", '" ', "\n"])).join(parts)

    found = {"id": f"ж{next(count)}id", "pin": "жp"}
    found["note"] = text(found["id"], "pin=жp")
    found["memo"] = text(found["id"], found["note"], found["note"][-6:])
    found["home"] = {"floor": ["жf"], "street": text(found["id"])}
    return found


QUESTIONS = {
    "approval": lambda it: {"type": "pausedesk.approval", "title": it["memo"], "details": it},
    "free": lambda it: dict(reversed(it.items())),
    "tool": lambda it: {
        "action_requests": [{"name": "send", "args": dict(reversed(it.items()))}],
        "review_configs": [{"action_name": "send", "allowed_decisions": ["approve", "reject"]}],
    },
}


def words_shown(template, found, question, recorded_under, shown_under, deleted):
    """By place, the generated words that can be read."""

    def ask(state):
        interrupt(QUESTIONS[question](state["order"]))
        raise ValueError(f"{state['order']} failed: {state['order']['memo']}")

    with tempfile.TemporaryDirectory() as folder, (place := Place(Path(folder))).app_saver() as saver:
        (place.folder / "home").mkdir(), shutil.copy(template, place.folder / "home")
        graphs = [Attached(name="app", graph=chain(ask=ask).compile(saver))]
        with open_desk(place.settings(foreign=True, mask=recorded_under), graphs) as desk:
            desk.launcher.launch(ADMIN, "app", {"order": found}, thread_id="t"), desk.applier.apply("t")
            [pause] = listed(desk)
            desk.queue.comment(REVIEWER_1, pause.id, f"Is {found['memo']} right?")
            decide(desk, pause.id, Reply(action="approve", reason=f"Since {found['note']}."))
        if deleted:
            saver.delete_thread("t")
        with open_desk(place.settings(foreign=True, mask=shown_under), graphs) as desk:
            [decision] = desk.inbox.decided(ADMIN).items
            # Only a desk whose mask has changed has an entry for that, so the others are compared by their order.
            entries = [row for row in desk.audit.export(ADMIN, Filter()) if row["action"] != "settings changed"]
            read = {
                "decision": vars(decision),
                "attempts": desk.results.attempts(ADMIN, decision),
                "comments": desk.queue.comments(ADMIN, pause.id),
                "data set": list(desk.record.data_set(ADMIN, Period())),
                "history": None if deleted else desk.history.story(ADMIN, "t"),
                **{f"audit {number}": row for number, row in enumerate(entries)},
            }
    # A word that was cut short cannot be compared: the cut falls elsewhere once more of the text is masked.
    return {key: {*WORD.findall(re.sub(r"\w*…", "", str(seen)))} for key, seen in read.items()}


@pytest.mark.slow
@settings(max_examples=25, phases=(Phase.explicit, Phase.generate))
@given(
    values(),
    st.sampled_from(sorted(QUESTIONS)),
    st.lists(st.sampled_from(KEYS), max_size=2),
    st.lists(st.sampled_from([*KEYS, "args", "title", "details"]), min_size=1, max_size=2),
    st.booleans(),
)
def test_no_more_shows_than_if_it_had_been_recorded_under_both(migrated_sqlite, found, question, first, later, deleted):
    late = words_shown(migrated_sqlite, found, question, first, first + later, deleted)
    # Mending broken quotes can hide an unmasked text that a masked one quotes. Nothing needs mending here.
    with patch.object(quotes, "_fragments", return_value=()):
        early = words_shown(migrated_sqlite, found, question, first + later, first + later, deleted)
    assert {key: words - early[key] for key, words in late.items() if words - early[key]} == {}
