"""The one rule for whether a decision may run, and the run that follows from it."""

from dataclasses import replace

import pytest

from pausedesk.applying.judging import Outcome
from pausedesk.applying.planning import Go, Wait, may_run, resumption
from tests.support.samples import attempt, decision, pause, thread

ASK, GATE, FAILED = pause("ask"), pause("ship", "breakpoint"), pause("pay", "error", answers=1, answered=True)
FAR_GATE = pause("ship", "breakpoint", ns="other")
DOUBT = replace(ASK, id="doubt", kind="error", doubted=1)
NOTICE = pause("ask", "error", task_id="", levels=(), doubted=1)
YES, PASS, REFUSAL = decision(ASK), decision(GATE, "continue", id=2), decision(GATE, "refuse", id=2)
KILLED, TOOK = attempt("crashed"), attempt("crashed", taken=True)
GO, WAIT, UNREADABLE, GONE, APPLIED = "go", "wait", "wait until readable", "gone", ("applied", None, False)


def said(plan):
    match plan:
        case Go():
            return GO
        case Wait(for_decision=for_decision):
            return WAIT if for_decision else UNREADABLE
        case Outcome(status, failure, may_have_acted):
            return status, failure and failure.cause, may_have_acted
    return GONE


def blocked(it):
    return replace(it, obstacle="No graph is loaded")


CASES = {
    "an open question": (YES, thread(ASK), [], [], GO),
    "beside another question": (YES, thread(ASK, pause("other")), [], [], GO),
    "beside a notice": (YES, thread(ASK, NOTICE), [], [], GO),
    "a deleted thread": (YES, None, [], [], GONE),
    "a thread that moved on": (YES, thread(pause("next")), [], [], GONE),
    "the same question, asked again under one id": (YES, thread(replace(ASK, answers=1)), [], [], GONE),
    "a thread that cannot be read": (YES, thread(blocked(pause("?", "unreadable"))), [], [], UNREADABLE),
    "an obstacle": (YES, thread(blocked(ASK)), [], [], ("failed", "read_only", False)),
    "an obstacle, after the node took it": (YES, thread(blocked(ASK)), [], [TOOK], ("failed", "read_only", True)),
    "an obstacle, after a stop was tried": (PASS, thread(blocked(GATE)), [], [KILLED], ("failed", "read_only", True)),
    "an obstacle comes first": (YES, thread(blocked(ASK), resuming=True), [], [], ("failed", "read_only", False)),
    "another program resumes": (YES, thread(ASK, resuming=True), [], [], ("stale", "moved_on", False)),
    "the same, after the node took it": (YES, thread(ASK, resuming=True), [], [TOOK], ("failed", "moved_on", True)),
    "the same, with an override": (replace(YES, forced=True), thread(ASK, resuming=True), [], [], GO),
    "two attempts": (YES, thread(ASK), [], [KILLED] * 2, GO),
    "three attempts": (YES, thread(ASK), [], [KILLED] * 3, ("failed", "crashed", False)),
    "three outages": (YES, thread(ASK), [], [attempt("cut_off")] * 3, GO),
    "beside an undecided breakpoint": (YES, thread(ASK, GATE), [], [], WAIT),
    "beside a continued breakpoint": (YES, thread(ASK, GATE), [PASS], [], GO),
    "beside a refused breakpoint": (YES, thread(ASK, GATE), [REFUSAL], [], ("failed", "blocked", False)),
    "a refusal": (REFUSAL, thread(GATE), [], [], APPLIED),
    "a refusal needs no graph": (REFUSAL, thread(blocked(GATE)), [], [], APPLIED),
    "a refusal that came too late": (REFUSAL, thread(), [], [], GONE),
    "giving up a notice": (decision(NOTICE, "refuse"), thread(), [], [], APPLIED),
    "asking again what is in doubt": (decision(DOUBT, "ask_again"), thread(DOUBT), [], [], APPLIED),
    "asking a failed node again": (decision(FAILED, "ask_again"), thread(FAILED, GATE), [], [], GO),
}


@pytest.mark.parametrize("everywhere", [False, True])
@pytest.mark.parametrize(("decided", "now", "standing", "attempts", "expected"), CASES.values(), ids=CASES)
def test_every_connection_gets_the_same_answer(decided, now, standing, attempts, expected, everywhere):
    assert said(may_run(decided, now, standing, attempts, everywhere=everywhere)) == expected


@pytest.mark.parametrize(
    ("other", "held_still", "everywhere", "as_a_whole"),
    [
        (FAR_GATE, GO, WAIT, WAIT),
        (FAILED, GO, WAIT, WAIT),
        (pause("pay", "error"), GO, GO, GO),
        (pause("pack", "stuck"), GO, GO, WAIT),
    ],
)
def test_a_run_waits_for_what_it_cannot_hold_back(other, held_still, everywhere, as_a_whole):
    assert said(may_run(YES, thread(ASK, other), [])) == held_still
    assert said(may_run(YES, thread(ASK, other), [], everywhere=True)) == everywhere
    assert said(may_run(YES, thread(ASK, other, runs_as_a_whole=True), [])) == as_a_whole


def test_a_run_carries_what_was_decided_and_holds_the_rest():
    other, far = pause("other"), pause("pack", "breakpoint", ns="other")
    now, no = thread(ASK, GATE, other, FAILED, far), decision(ASK, "reject", answer=False)
    assert may_run(no, now, [no, PASS]) == Go(ASK, [PASS])
    order = resumption([no, PASS], now, [no, PASS])
    assert (order.answers, order.rejections, order.continued) == ({"ask": False}, ["ask"], [GATE])
    assert (order.parked, order.frozen) == ([other, FAILED], {"other"})


def test_a_retry_of_a_decision_in_doubt_carries_that_ones_answer():
    first, retry = decision(ASK, "reject", answer=False, status="failed"), decision(DOUBT, "continue", id=2)
    order = resumption([retry], thread(DOUBT), [first, retry])
    assert (order.answers, order.rejections) == ({"ask": False}, ["ask"])
