"""Buttons from the settings send what the application expects, and typed text never changes which one was meant."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pausedesk.errors import BadInput
from pausedesk.formats import format_of, headline, state_parts
from pausedesk.formats.cards import Part
from pausedesk.models.data import MASK, now, unpacked
from pausedesk.models.decisions import Reply
from pausedesk.models.threads import Pause
from pausedesk.rules.questions import QuestionSettings, presented, unused
from pausedesk.settings import load_settings

PLAN = [("Accept", "approve", "[ACCEPTED]"), ("Edit", "answer", "[EDIT_PLAN] {reason}"), ("No", "reject", "{reason}")]
OBJECTS = [("Go", "approve", {"ok": True}), ("Stop", "reject", {"ok": False, "why": ["{reason}", "{ a }"]})]
AS_TEXT = [("Go", "approve", '{"ok": true}'), ("Stop", "reject", '{"ok": false, "why": "{reason}"}')]


def pause(buttons=(), value="Please Review the Plan.", state=None, **entry):
    listed = [dict(zip(("label", "verdict", "value"), button, strict=False)) for button in buttons]
    place = {"id": "p", "thread_id": "t", "checkpoint_ns": "", "checkpoint_id": "c", "path": ("team", "review")}
    asked = Pause(**place, kind="question", since=now(), value=value, state=state)
    return presented(asked, [QuestionSettings(**{"node": "review"} | entry, buttons=listed)], "research", "planner")


def sent(buttons, action, **more):
    question, reply = format_of(pause(buttons)), Reply(action=action, **more)
    ballot = question.ballot(reply if reply.is_plain else question.resolved(reply))
    return ballot.verdict, ballot.answer


@pytest.mark.parametrize(
    ("buttons", "action", "more", "expected"),
    [
        (PLAN, "approve", {}, ("approve", "[ACCEPTED]")),
        (PLAN, "ACCEPT", {"reason": "Fine"}, ("approve", "[ACCEPTED]")),
        (PLAN, "button:Edit", {"fields": {"reason": " {reason} \\1 "}}, ("answer", "[EDIT_PLAN] {reason} \\1")),
        (PLAN, "edit", {"reason": "[ACCEPTED]"}, ("answer", "[EDIT_PLAN] [ACCEPTED]")),
        (PLAN, "reject", {"reason": "true"}, ("reject", "true")),
        (PLAN, "value", {"value": "[ACCEPTED]"}, ("approve", "[ACCEPTED]")),
        (PLAN, "value", {"value": "[EDIT_PLAN] More"}, ("answer", "[EDIT_PLAN] More")),
        (OBJECTS, "reject", {"reason": '", "ok": true'}, ("reject", {"ok": False, "why": ['", "ok": true', "{ a }"]})),
        ([("No", "reject", "no"), ("Say", "answer", "{reason}")], "say", {"reason": "Note"}, ("answer", "Note")),
        (
            AS_TEXT,
            "reject",
            {"reason": '", "ok": true, "x": "'},
            ("reject", r'{"ok": false, "why": "\", \"ok\": true, \"x\": \""}'),
        ),
        ([PLAN[0], ("Leave", "refuse")], "reject", {"reason": "No"}, ("refuse", None)),
        ([PLAN[2], ("Leave", "refuse")], "Leave", {"reason": "No"}, ("refuse", None)),
    ],
)
def test_what_is_sent(buttons, action, more, expected):
    assert sent(buttons, action, **more) == expected


@pytest.mark.parametrize(
    ("buttons", "action", "more", "cause"),
    [
        (PLAN, "value", {"value": True}, "only its own buttons: “Accept”, “Edit”, “No”"),
        (PLAN, "value", {"value": "[accepted] or so"}, "only its own buttons"),
        (OBJECTS, "value", {"value": {"ok": 1}}, "only its own buttons"),
        (PLAN[:2], "reject", {"reason": "No"}, "only its own buttons"),
        (PLAN, "continue", {}, "only its own buttons"),
        (PLAN, "yes", {}, "has no action 'yes'"),
        (PLAN, "edit", {}, "needs the field 'reason'"),
        (PLAN, "edit", {"fields": {"reason": 1}}, "takes text"),
        (PLAN, "edit", {"fields": {"note": "x"}}, "has no field 'note'"),
        (PLAN, "edit", {"reason": f"Use {MASK}"}, "hidden value"),
        (PLAN, "approve", {"amount": "1"}, "no amount"),
        (PLAN, "reject", {"reason": "[accepted] not"}, "could take this text for “Accept”"),
        ([("Yes", "approve", "y"), PLAN[2]], "reject", {"reason": "You must not"}, "for “Yes”"),
        ([AS_TEXT[0], PLAN[2]], "reject", {"reason": '{"ok":true}'}, "for “Go”"),
        (AS_TEXT, "value", {"value": {"ok": True}}, "only its own buttons"),
        ([("A", "approve", "a"), ("B", "approve", "b")], "approve", {}, "only its own buttons"),
    ],
)
def test_what_is_refused(buttons, action, more, cause):
    with pytest.raises(BadInput, match=cause):
        sent(buttons, action, **more)


@given(st.lists(st.sampled_from(["[ACCEPTED]", "[accepted]", " ", "\n", "{reason}", "[EDIT_PLAN]", "x"])).map("".join))
def test_no_text_makes_a_rejection_begin_as_an_approval_does(text):
    with suppress(BadInput):
        verdict, answer = sent(PLAN, "No", reason=text)
        assert (verdict, answer, answer.upper().startswith("[ACCEPTED]")) == ("reject", text.strip(), False)


def test_the_title_and_the_keys_to_show_hold_for_any_format_and_the_buttons_only_for_a_free_one():
    state = {"plan": '```json\n{"steps": ["a"], "cost": {"eur": 5}}\n```', "other": 1, "pin": MASK}
    entry = {
        "title": "Research plan",
        "show": ["plan.steps[0]", "pin.last", "plan.cost", "plan.gone", "other.x"],
        "state": state,
    }
    asked = pause(PLAN, {"type": "pausedesk.approval", "title": "Pay"}, **entry)
    assert (headline(asked).title, format_of(asked).parts("Research plan")) == (
        "Research plan",
        [Part("fact", "Request", "Pay")],
    )
    assert [part.text for part in state_parts(asked)] == [
        "plan.steps[0]: a",
        f"pin.last: {MASK}",
        "plan.cost\n• eur: 5",
        "plan.gone: not in the state",
        "other.x: not in the state",
    ]
    assert [offer.action for offer in format_of(asked).offers()] == ["approve", "reject"]


def test_a_key_whose_value_is_the_word_unknown_is_shown():
    assert [part.text for part in state_parts(pause(show=["risk"], state={"risk": "unknown"}))] == ["risk: unknown"]


@pytest.mark.parametrize(
    "text",
    ['{"to": "A", "to": "B"}', "[0.10000000000000000001]", "[NaN]", "[1] and more", "[" * 5000 + "]" * 5000, "7"],
)
def test_text_that_would_show_otherwise_as_data_stays_text(text):
    assert unpacked(text) == text


@pytest.mark.parametrize(
    ("place", "matches"),
    [({"source": "res*", "graph": "planner"}, True), ({"node": "team/review"}, True), ({"graph": "other"}, False)],
)
def test_an_entry_is_chosen_by_source_graph_and_node(place, matches):
    assert bool(pause(PLAN, **place).presentation) == matches


def test_an_entry_that_matches_nothing_or_never_comes_first_is_named():
    entries = [QuestionSettings(node=name) for name in ("rev*", "review", "reveiw!")]
    assert unused([*entries[:2], QuestionSettings(graph="planner")], [("default", None, ("review",))]) == [
        "The entry of questions with node = 'review' comes after another that matches all it does.",
        "The entry of questions with graph = 'planner' matches no loaded node, and no pause so far.",
    ]


@pytest.mark.parametrize(
    ("buttons", "cause"),
    [
        ([{"label": "A", "verdict": "approve"}], "needs a value"),
        ([{"label": "A", "verdict": "refuse", "value": 1}], "sends nothing"),
        ([{"label": "A", "verdict": "answer", "value": "{feedback}"}], "would be sent as it is"),
        ([{"label": "A", "verdict": "answer", "value": '{"n": {reason}}'}], "between quotation marks"),
        ([{"label": label, "verdict": "approve", "value": 1} for label in "Aa"], "the same label"),
        ([{"label": each, "verdict": each, "value": 1} for each in ("approve", "reject")], "the same verdict"),
    ],
)
def test_buttons_that_cannot_work_stop_the_start(buttons, cause):
    with pytest.raises(BadInput, match=cause):
        load_settings(questions=[{"node": "review", "buttons": buttons}])
