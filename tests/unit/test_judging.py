"""The one rule for what became of a decision."""

from dataclasses import replace

import pytest

from pausedesk.applying.judging import Grounds, judge
from pausedesk.models.runs import Failure, Run
from pausedesk.threads.traces import Trace
from tests.support.samples import attempt, decision, pause, thread

ASK, GATE, FAILED = pause("ask"), pause("ship", "breakpoint"), pause("pay", "error", error="Boom")
YES, PASS, RETRY = (decision(*it, attempts=1) for it in [(ASK,), (GATE, "continue"), (FAILED, "continue")])
DONE, WAITS, WITHIN = thread(), thread(ASK), thread(pause("ship"))
KILLED, TOOK = attempt("crashed"), attempt("crashed", taken=True)
SAME, OTHER, FINISHED = Trace(answers=[True]), Trace(answers=[False]), Trace(finished=True)
BOOM = Failure("error", "Boom")
APPLIED, THEN_RAISED, MOVED_ON = ("applied", None, False), ("applied", "error", False), ("stale", "moved_on", False)


def said(decided, now, **grounds):
    outcome = judge(decided, Grounds(thread=now, answer=True, **grounds))
    return outcome and (outcome.status, outcome.failure and outcome.failure.cause, outcome.may_have_acted)


def failed(cause):
    return "failed", cause, False


def in_doubt(cause):
    return "failed", cause, True


def run(cause=None, *, taken=False):
    fault = cause and Failure(cause, cause)
    faults = {"ask": fault} if fault else {}
    return Run(began=True, failure=fault, started={"ask"}, taken={"ask"} if taken else set(), failures=faults)


GUARDED = {
    "took it": (YES, DONE, run(taken=True), APPLIED),
    "took it, and raised": (YES, DONE, run("error", taken=True), THEN_RAISED),
    "took it, and another node raised": (
        YES,
        DONE,
        replace(run(taken=True), failure=BOOM, failures={"other": BOOM}),
        APPLIED,
    ),
    "took it, and still waits": (YES, WAITS, run(taken=True), in_doubt("answer_not_taken")),
    "took it, and skipped a review": (YES, DONE, run("question_skipped", taken=True), in_doubt("question_skipped")),
    "asked something else": (YES, DONE, run("question_changed"), ("stale", "question_changed", False)),
    "did not ask": (YES, WAITS, run("question_skipped"), in_doubt("question_skipped")),
    "raised before it asked": (YES, WAITS, run("error"), failed("error")),
    "crossed another run": (YES, DONE, run("answered_elsewhere"), in_doubt("answered_elsewhere")),
    "did not take it": (YES, WAITS, run(), failed("answer_not_taken")),
    "was passed by": (YES, DONE, run(), MOVED_ON),
    "is not in the graph": (YES, WAITS, Run(failure=Failure("wrong_graph", "")), failed("wrong_graph")),
    "passed its breakpoint": (PASS, DONE, Run(began=True), APPLIED),
    "did not pass it": (PASS, thread(GATE), Run(began=True), failed("answer_not_taken")),
    "failed again": (RETRY, thread(FAILED), Run(began=True, failure=BOOM), THEN_RAISED),
}


@pytest.mark.parametrize("how", [{}, {"watched": False, "ended": True}], ids=["by the desk", "by a taker"])
@pytest.mark.parametrize(("decided", "now", "evidence", "expected"), GUARDED.values(), ids=GUARDED)
def test_the_guard_says_what_the_node_did(decided, now, evidence, expected, how):
    assert said(decided, now, run=evidence, **how) == expected


@pytest.mark.parametrize("cause", [None, "question_changed", "question_skipped", "answered_elsewhere", "moved_on"])
@pytest.mark.parametrize("taken", [False, True])
@pytest.mark.parametrize("trace", [Trace(), SAME, OTHER])
def test_evidence_that_was_written_down_counts_as_much_as_evidence_that_was_heard(cause, taken, trace):
    heard = said(YES, DONE, run=run(cause, taken=taken), trace=trace)
    assert said(YES, DONE, attempts=[attempt(cause, taken=taken)], trace=trace) == heard
    assert (heard == APPLIED) == (taken and cause is None and trace is not OTHER)


@pytest.mark.parametrize("evidence", [run("question_changed"), run(), run("error"), Run(failure=Failure("set_up", ""))])
@pytest.mark.parametrize("now", [DONE, WAITS])
def test_after_a_node_took_the_answer_no_later_attempt_says_that_nothing_was_done(evidence, now):
    status, _, may_have_acted = said(YES, now, run=evidence, attempts=[TOOK])
    assert (status, may_have_acted) == ("failed", True)


@pytest.mark.parametrize(
    "evidence", [Run(began=True, failure=BOOM, failures={"other": BOOM}), Run(began=True, left_out={ASK.id})]
)
def test_a_node_that_had_no_turn_gets_another_unless_its_taker_has_ended(evidence):
    assert said(YES, WAITS, run=evidence) is None
    assert said(YES, WAITS, run=evidence, watched=False, ended=True)[::2] == ("failed", False)


KILLED_RUNS = {
    "never tried": (replace(YES, attempts=0), DONE, [], SAME, MOVED_ON),
    "not taken, though another program answered alike": (YES, DONE, [KILLED], SAME, MOVED_ON),
    "taken in one of two attempts": (YES, DONE, [TOOK, KILLED], Trace(), APPLIED),
    "taken, but the rows hold another answer": (YES, DONE, [TOOK], OTHER, in_doubt("answered_elsewhere")),
    "taken, and the thread is deleted": (YES, None, [TOOK], Trace(), in_doubt("unconfirmed")),
    "not taken, and the thread is deleted": (YES, None, [KILLED], Trace(), MOVED_ON),
    "asked again under a new id": (YES, DONE, [attempt("answer_not_taken")], Trace(), failed("answer_not_taken")),
    "counted with no marks, and in the rows": (YES, DONE, [], SAME, APPLIED),
    "counted with no marks, and not in the rows": (YES, DONE, [], Trace(), in_doubt("unconfirmed")),
    "a stop that a server was sent": (PASS, DONE, [TOOK], Trace(), APPLIED),
}


@pytest.mark.parametrize(("decided", "now", "attempts", "trace", "expected"), KILLED_RUNS.values(), ids=KILLED_RUNS)
def test_the_marks_of_attempts_outlast_a_killed_run(decided, now, attempts, trace, expected):
    assert said(decided, now, attempts=attempts, trace=trace) == expected


@pytest.mark.parametrize("how", [{"attempts": [KILLED]}, {"watched": False}], ids=["killed", "no guard"])
@pytest.mark.parametrize(
    ("now", "trace", "expected"),
    [
        (DONE, FINISHED, APPLIED),
        (DONE, Trace(caller_finished=True), APPLIED),
        (WITHIN, Trace(), APPLIED),
        (DONE, Trace(), in_doubt("unconfirmed")),
        (None, Trace(), in_doubt("unconfirmed")),
    ],
)
def test_with_no_evidence_a_stop_is_passed_only_if_the_rows_show_it(now, trace, expected, how):
    assert said(PASS, now, trace=trace, **how) == expected


UNTAKEN, SECOND = replace(YES, attempts=0), decision(replace(ASK, answers=1), attempts=1)
UNWATCHED = {
    "out, and still waits": (YES, WAITS, {}, None),
    "ended, and still waits": (YES, WAITS, {"ended": True}, in_doubt("answer_not_taken")),
    "raised, and still waits": (YES, WAITS, {"ended": True, "error": "Boom"}, in_doubt("error")),
    "a retry that only its taker says failed": (
        RETRY,
        thread(FAILED),
        {"ended": True, "error": "!"},
        in_doubt("error"),
    ),
    "this answer": (YES, DONE, {"trace": SAME}, APPLIED),
    "this answer, and then an error": (YES, DONE, {"trace": SAME, "error": "Boom"}, THEN_RAISED),
    "this answer, with no take": (UNTAKEN, DONE, {"trace": SAME}, APPLIED),
    "this answer, before it was offered again": (replace(UNTAKEN, verdict="continue"), DONE, {"trace": SAME}, MOVED_ON),
    "another answer": (UNTAKEN, DONE, {"trace": OTHER}, in_doubt("answered_elsewhere")),
    "no answer, and the node has ended": (YES, DONE, {"trace": FINISHED}, in_doubt("question_skipped")),
    "the last of several answers": (SECOND, DONE, {"trace": FINISHED}, in_doubt("unconfirmed")),
    "nothing, after a take": (YES, DONE, {}, in_doubt("unconfirmed")),
    "nothing, with no take": (UNTAKEN, DONE, {}, MOVED_ON),
    "nothing, and the guard let nothing run": (YES, DONE, {"run": Run()}, MOVED_ON),
    "this answer, though the guard let nothing run": (YES, DONE, {"run": Run(), "trace": SAME}, APPLIED),
}


@pytest.mark.parametrize(("decided", "now", "grounds", "expected"), UNWATCHED.values(), ids=UNWATCHED)
def test_with_no_guard_the_rows_decide(decided, now, grounds, expected):
    assert said(decided, now, watched=False, **grounds) == expected


@pytest.mark.parametrize("watched", [False, True])
@pytest.mark.parametrize(
    ("decided", "now", "expected"),
    [
        (decision(GATE, "refuse"), DONE, MOVED_ON),
        (decision(FAILED, "ask_again", attempts=1), thread(pause("pay")), APPLIED),
        (decision(FAILED, "ask_again", attempts=1), DONE, MOVED_ON),
        (decision(FAILED, "ask_again"), thread(pause("pay")), MOVED_ON),
    ],
)
def test_a_thread_that_went_on_has_not_obeyed_a_decision_to_stay(decided, now, expected, watched):
    assert said(decided, now, trace=FINISHED, watched=watched) == expected
