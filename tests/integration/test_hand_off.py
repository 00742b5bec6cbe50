"""The desk records, an application with no guard takes and resumes, and the rows say what came of it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from langgraph.types import Command, interrupt

from pausedesk.connections.hand_off import follower
from pausedesk.errors import BadInput, MayBeRunning, NotAllowed, NotFound, Refused, Stale, Taken
from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.models.data import MASK, now
from pausedesk.models.decisions import Reply
from pausedesk.models.hand_off import Report
from pausedesk_client import Desk, DeskError
from tests.support.acting import ADMIN, APPROVE, CONTINUE, DEVELOPER, REJECT, REVIEWER_2, listed, pauses, person, value
from tests.support.calling import OIDC, Api, as_person, refusal
from tests.support.foreign import config, log_of
from tests.support.handing import APPLICATION, ending, serving, vote
from tests.support.shapes import ORDER, asks, chain, notes, side_by_side


@pytest.fixture
def paused(saver, hand_off):
    """Starts the thread "t" as the application would, and gives its graph and a desk that lacks it."""

    def start(builder=None, *, settings=None, keys=None, **options):
        graph = (builder or chain(ask=asks("ok?"))).compile(saver, **options)
        graph.invoke(ORDER, config(**keys or {}))
        return graph, hand_off(**settings or {})

    return start


@pytest.fixture
def later(monkeypatch):
    """Follows the desk's decisions as if this much time had passed."""

    def follow(desk, **time):
        with monkeypatch.context() as patch:
            patch.setattr(follower, "now", lambda: now() + timedelta(**time))
            desk.indexer.catch_up()
            desk.chores["hand-off"].run()

    return follow


def resume(graph, handed):
    graph.invoke(Command(resume={handed.interrupt_id: handed.answer}) if handed.interrupt_id else None, config())


def carry_out(desk, graph, decision):
    handed, error = desk.feed.take(APPLICATION, decision.id), None
    try:
        resume(graph, handed)
    except Exception as raised:
        error = repr(raised)
    desk.feed.outcome(APPLICATION, decision.id, handed.receipt, error)
    return ending(desk, decision)


def ready(desk):
    return [item.id for item in desk.feed.page(APPLICATION, status="ready")]


def troubles(desk):
    return listed(desk, lanes=("trouble",))


def declare_breakpoint(desk):
    desk.feed.report(APPLICATION, Report(thread_id="t", breakpoint=True))


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_decision_goes_through_recorded_taken_and_applied_over_http(paused):
    graph, desk = paused(settings={"policy": {"rules": [{"name": "two", "approvers": 2}]}})
    desk.indexer.catch_up()
    api = Api(desk)
    [pause], [] = (api.get("/pauses", thread_id=name).json()["items"] for name in "tu")
    for name in ("reviewer-1", "reviewer-2"):
        assert api.get("/decisions").json() == {"items": [], "next": "0", "reports": False}
        api.post(f"/pauses/{pause['id']}/votes", {"action": "approve"}, as_person(name))
    item = {
        "id": 1,
        "source": "default",
        "graph": pause["graph"],
        "pause_id": pause["id"],
        "thread_id": "t",
        "interrupt_id": pause["interrupt_id"],
        "verdict": "approve",
    }
    feed = {"next": "1", "reports": False}
    assert api.get("/decisions", status="recorded").json() == feed | {"items": [item | {"status": "recorded"}]}
    assert "waiting for the application" in desk.results.latest(ADMIN, pause["id"]).progress

    handed = api.send("POST", "/decisions/1/take").json()
    assert refusal(api.send("POST", "/decisions/1/take")) == (409, "taken")
    assert (api.get("/decisions").json()["items"], ready(desk)) == ([item | {"status": "taken"}], [])
    assert desk.results.latest(ADMIN, pause["id"]).progress == "Taken by application."

    graph.invoke(Command(resume={handed["interrupt_id"]: handed["answer"]}), config(handed["thread_id"]))
    assert refusal(api.post("/decisions/1/outcome", {"receipt": "guessed"})) == (403, "not_allowed")
    for error in (None, "a repeat changes nothing"):
        ended = api.post("/decisions/1/outcome", {"receipt": handed["receipt"], "error": error})
        assert (ended.json(), api.get(f"/pauses/{pause['id']}/decision").json()["cause"]) == (
            item | {"status": "applied"},
            None,
        )
    assert (api.get("/decisions", after=1).json(), log_of(graph)) == (feed | {"items": []}, [["ok?", True]])
    actions = [entry["action"] for entry in desk.audit.export(ADMIN, Filter())]
    assert actions == ["vote", "vote", "decision", "taken", "outcome", "applied"]


@pytest.mark.journey
@pytest.mark.both_databases
def test_of_racing_takers_one_gets_the_answer_and_only_that_one_can_ask_again(paused):
    _, desk = paused()
    decision = vote(desk)

    def take(key, who=APPLICATION):
        with suppress(Taken):
            return desk.feed.take(who, decision.id, key)

    with ThreadPoolExecutor(8) as pool:
        [(key, handed)] = [pair for pair in zip("abcdefgh", pool.map(take, "abcdefgh"), strict=True) if pair[1]]
    assert (take(key), take(None), take(key, person("other", "application"))) == (handed, None, None)


@pytest.mark.both_databases
def test_a_reader_of_the_feed_misses_nothing_while_two_desks_commit_at_once(saver, hand_off):
    graph, desks = chain(ask=asks("ok?")).compile(saver), [hand_off(), hand_off()]
    for number in range(30):
        graph.invoke(ORDER, config(f"t{number}"))
    items, seen = listed(desks[0]), []
    with ThreadPoolExecutor(6) as pool:
        votes = [pool.submit(desks[n % 2].voting.vote, REVIEWER_2, item.id, APPROVE) for n, item in enumerate(items)]
        finished = False
        while not finished:
            finished = all(each.done() for each in votes)
            seen += desks[1].feed.page(APPLICATION, after=seen[-1].id if seen else 0)
    assert [item.id for item in seen] == sorted(each.result().decision.id for each in votes)


def test_one_decision_of_a_thread_is_out_at_a_time(paused, later):
    graph, desk = paused(
        side_by_side(legal=chain(ask=asks("legal?"), file=notes("filed")).compile(), finance=asks("finance?"))
    )
    legal, finance = (vote(desk, where=lambda p, q=q: p.value == q) for q in ("legal?", "finance?"))
    handed = desk.feed.take(APPLICATION, legal.id)
    # The answer is in the rows, but the taker's run is still under way.
    steps = graph.stream(Command(resume={handed.interrupt_id: True}), config(), subgraphs=True, durability="sync")
    next(chunk for chunk in steps if "ask" in chunk[1])
    for more in (steps, ()):
        # Even once the run is over, nothing in the rows says that the other question's node is not still running.
        later(desk, minutes=1)
        with pytest.raises(Taken):
            desk.feed.take(APPLICATION, finance.id)
        assert ready(desk) == []
        list(more)
    desk.feed.outcome(APPLICATION, legal.id, handed.receipt, None)
    assert (ready(desk), carry_out(desk, graph, finance)) == ([finance.id], ("applied", None))


def test_a_decision_whose_thread_has_moved_on_is_never_given_out(paused):
    graph, desk = paused()
    decision = vote(desk)
    graph.invoke({"order": "another"}, config())
    for _ in range(2):
        with pytest.raises(Stale):
            desk.feed.take(APPLICATION, decision.id)
    assert (ending(desk, decision), ready(desk)) == (("stale", "moved_on"), [])


@pytest.mark.parametrize("taken", [False, True])
@pytest.mark.parametrize(("answer", "expected"), [(False, ("applied", None)), (True, ("failed", "answered_elsewhere"))])
def test_the_rows_decide_the_outcome_whoever_resumed(paused, later, taken, answer, expected):
    graph, desk = paused()
    decision = vote(desk, REJECT)
    if taken:
        desk.feed.take(APPLICATION, decision.id)
    graph.invoke(Command(resume=answer), config())
    later(desk, seconds=3)
    assert (ending(desk, decision), len(troubles(desk))) == (expected, int(answer))


def test_a_node_that_ignores_a_rejection_is_not_said_to_have_obeyed(paused):
    limits = [100]
    graph, desk = paused(chain(pay=lambda state: {"log": ["paid"] if limits[-1] > 500 or interrupt("Pay?") else []}))
    limits.append(1000)
    assert (carry_out(desk, graph, vote(desk, REJECT)), log_of(graph)) == (("failed", "question_skipped"), ["paid"])
    [trouble] = troubles(desk)
    vote(desk, REJECT)
    desk.applier.apply("t")
    assert ("ignored the decision" in trouble.title, listed(desk, lanes=("trouble", "decided"))) == (True, [])


def test_rows_that_hold_no_evidence_confirm_nothing(paused):
    graph, desk = paused()
    handed = desk.feed.take(APPLICATION, (decision := vote(desk)).id)
    graph.invoke(Command(resume={handed.interrupt_id: True}), config(), durability="exit")
    desk.feed.outcome(APPLICATION, decision.id, handed.receipt, None)
    assert ending(desk, decision) == ("failed", "unconfirmed")


@pytest.mark.parametrize(("error", "cause"), [(None, "answer_not_taken"), ("ConnectionError: down", "error")])
def test_an_outcome_without_a_resume_is_a_failure_that_a_person_can_offer_again(paused, error, cause):
    graph, desk = paused()
    handed = desk.feed.take(APPLICATION, (decision := vote(desk, value("yes"))).id)
    desk.feed.outcome(APPLICATION, decision.id, handed.receipt, error)
    assert (ending(desk, decision), listed(desk), len(troubles(desk))) == (("failed", cause), [], 1)
    assert (carry_out(desk, graph, vote(desk, CONTINUE)), log_of(graph)) == (("applied", None), [["ok?", "yes"]])


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_silent_taker_is_listed_as_in_trouble_and_only_a_person_offers_the_decision_again(paused, later):
    graph, desk = paused()
    offers = [vote(desk, value("yes"))]
    for _ in range(2):
        desk.feed.take(APPLICATION, offers[-1].id, "key")
        later(desk, minutes=9)
        assert troubles(desk) == []
        later(desk, days=1)
        later(desk, days=2)
        assert (ending(desk, offers[-1]), ready(desk), len(troubles(desk))) == (("recorded", "silent"), [], 1)
        with pytest.raises(Taken):
            desk.feed.take(APPLICATION, offers[-1].id, "key")
        offers.append(vote(desk, CONTINUE))
        later(desk)
        assert (ending(desk, offers[-2]), ready(desk)) == (("failed", "silent"), [offers[-1].id])
    assert (carry_out(desk, graph, offers[-1]), log_of(graph), troubles(desk)) == (
        ("applied", None),
        [["ok?", "yes"]],
        [],
    )


def test_a_silent_taker_that_turns_out_to_have_acted_leaves_the_troubles(paused, later):
    graph, desk = paused()
    handed = desk.feed.take(APPLICATION, (decision := vote(desk)).id)
    later(desk, days=1)
    again = vote(desk, CONTINUE)
    resume(graph, handed)
    later(desk, seconds=3)
    assert (ending(desk, decision), ending(desk, again)[0], troubles(desk)) == (("applied", None), "stale", [])


def test_after_a_silent_taker_a_person_can_ask_again(paused, later):
    graph, desk = paused()
    desk.feed.take(APPLICATION, vote(desk).id)
    later(desk, days=1)
    vote(desk, Reply(action="ask_again"))
    later(desk)
    assert (carry_out(desk, graph, vote(desk, REJECT)), log_of(graph)) == (("applied", None), [["ok?", False]])


def test_a_node_that_fails_on_its_answer_can_be_retried_but_not_asked_again(paused):
    errors = [ConnectionError("first"), ConnectionError("second")]

    def pay(state):
        answer = interrupt("Pay?")
        if errors:
            raise errors.pop(0)
        return {"log": [answer]}

    graph, desk = paused(chain(pay=pay))
    assert carry_out(desk, graph, vote(desk)) == ("applied", "error")
    with pytest.raises(BadInput, match="no answer that the desk can take back"):
        vote(desk, Reply(action="ask_again"))
    # With no guard, a retry that fails again leaves no sign that the node ran.
    assert [carry_out(desk, graph, vote(desk, CONTINUE)) for _ in range(2)] == [("failed", "error"), ("applied", None)]
    assert log_of(graph) == [True]


@pytest.mark.parametrize(("reply", "log"), [(CONTINUE, ["packed", "shipped"]), (REJECT, ["packed"])])
def test_a_stop_is_a_breakpoint_once_the_application_says_so_and_a_refusal_is_never_given_out(paused, reply, log):
    graph, desk = paused(chain(pack=notes("packed"), ship=notes("shipped")), interrupt_before=["ship"])
    with pytest.raises(MayBeRunning):
        vote(desk, CONTINUE)
    declare_breakpoint(desk)
    assert [item.title for item in listed(desk)] == ["Run ship?"]
    decision = vote(desk, reply)
    assert bool(ready(desk)) == (reply is CONTINUE)
    with suppress(Stale):
        carry_out(desk, graph, decision)
    assert (ending(desk, decision), log_of(graph)) == (("applied", None), log)


@pytest.mark.parametrize("reply", [CONTINUE, REJECT])
def test_an_answer_never_carries_another_subgraph_past_its_breakpoint(paused, later, reply):
    shipped = []
    guarded = chain(ship=lambda state: shipped.append(True)).compile(interrupt_before=["ship"])
    graph, desk = paused(side_by_side(ask=asks("ok?"), shipping=guarded))
    declare_breakpoint(desk)
    answer = vote(desk, where=lambda pause: pause.kind == "question")
    with pytest.raises(Taken, match="breakpoint is still undecided"):
        desk.feed.take(APPLICATION, answer.id)
    assert ready(desk) == []
    gate = vote(desk, reply, where=lambda pause: pause.kind == "breakpoint")
    later(desk)
    assert answer.id in ready(desk)
    with suppress(Stale):
        carry_out(desk, graph, answer)
    later(desk, seconds=3)
    expected = (("applied", None), [True]) if reply is CONTINUE else (("failed", "blocked"), [])
    assert (ending(desk, answer), shipped, ending(desk, gate)) == (*expected, ("applied", None))


@pytest.mark.journey
def test_a_token_has_only_its_teams_decisions_and_only_a_take_shows_the_answer_unmasked(paused):
    _, desk = paused(keys={"team": "red"}, settings={"oidc": OIDC, "mask": ["iban"]})
    api, [pause] = Api(desk), listed(desk)
    red, blue = (api.bearer(person(f"app-{team}", "application", teams=[team])) for team in ("red", "blue"))
    assert refusal(api.post(f"/pauses/{pause.id}/votes", {"action": "approve"}, red)) == (403, "not_allowed")
    desk.voting.vote(ADMIN, pause.id, value({"iban": "generated-1"}))
    assert [len(api.get("/decisions", token).json()["items"]) for token in (red, blue)] == [1, 0]
    takes = [api.send("POST", "/decisions/1/take", headers=token) for token in (None, blue, api.bearer(ADMIN), red)]
    assert ([take.status_code for take in takes], takes[-1].json()["answer"]) == (
        [401, 404, 403, 200],
        {"iban": "generated-1"},
    )
    assert api.get(f"/pauses/{pause.id}/decision", red).json()["answer"] == {"iban": MASK}
    with pytest.raises(NotFound):
        desk.feed.outcome(person("app-blue", "application", teams=["blue"]), 1, takes[-1].json()["receipt"], None)
    with pytest.raises(NotAllowed):
        desk.feed.report(person("app-blue", "application", teams=["blue"]), Report(thread_id="t"))


def test_a_deadline_rejects_with_no_graph_and_the_application_takes_that(paused):
    rule = {"name": "quick", "deadline": timedelta(microseconds=1), "on_deadline": "reject"}
    graph, desk = paused(settings={"policy": {"rules": [rule]}})
    desk.indexer.catch_up()
    desk.chores["deadlines"].run()
    resume(graph, desk.feed.take(APPLICATION, *ready(desk)))
    assert log_of(graph) == [["ok?", False]]


def test_a_desk_that_runs_graphs_and_one_that_hands_off_never_carry_out_each_others_decisions(paused, make_desk):
    graph, desk = paused(keys={"graph_id": "app"})
    running = make_desk([Attached(name="app", graph=graph)])
    vote(desk)
    running.applier.apply_all()
    running.applier.apply("t")
    graph.invoke(ORDER, config("u"))
    with pytest.raises(Refused, match="carries out this decision itself"):
        desk.feed.take(APPLICATION, vote(running, thread_id="u").id)
    assert (len(pauses(desk, "t")), ready(desk)) == (1, [1])


def test_launching_is_off_and_the_commands_only_record(paused, place):
    _, desk = paused()
    with pytest.raises(Refused, match="Launching is off"):
        desk.launcher.launch(DEVELOPER, "app", ORDER)
    options = ("--resume", "application")
    [pause] = place.json("pending", *options, foreign=True)
    said = place.run("decide", pause["id"], "--approve", "--as", "reviewer-1", *options, foreign=True).stderr
    assert ("waiting for the application" in said, ready(desk)) == (True, [1])
    assert "Problems: none" in place.run("doctor", *options, foreign=True).stdout
    assert 'need resume = "desk"' in place.run("pending", "--demos", *options, status=2).stderr


@pytest.mark.parametrize("taken", [False, True])
def test_a_rejection_whose_subgraph_was_not_called_again_is_listed_as_in_trouble(paused, later, taken):
    limits, review = [100], chain(ask=asks("Pay?")).compile()
    graph, desk = paused(chain(pay=lambda state: {"log": ["paid"]} if limits[-1] > 500 else review.invoke(state)))
    decision = vote(desk, REJECT)
    limits.append(1000)
    if taken:
        carry_out(desk, graph, decision)
    else:
        graph.invoke(Command(resume=True), config())
        later(desk, seconds=3)
    assert (ending(desk, decision), len(troubles(desk)), log_of(graph)) == (("failed", "unconfirmed"), 1, ["paid"])


def test_without_a_guard_an_answer_that_langgraph_does_not_save_is_unconfirmed(paused):
    graph, desk = paused(chain(form=lambda state: {"log": [interrupt("first?"), interrupt("second?")]}))
    endings = [carry_out(desk, graph, vote(desk, reply)) for reply in (APPROVE, REJECT)]
    assert endings == [("applied", None), ("failed", "unconfirmed")]


def test_continue_is_not_applied_if_the_node_never_ran(paused):
    graph, desk = paused(chain(ship=notes("shipped")), interrupt_before=["ship"])
    declare_breakpoint(desk)
    handed = desk.feed.take(APPLICATION, (decision := vote(desk, CONTINUE)).id)
    graph.invoke({"order": "another"}, config())
    desk.feed.outcome(APPLICATION, decision.id, handed.receipt, None)
    assert ending(desk, decision) == ("failed", "unconfirmed")


def test_an_answer_waits_rather_than_repeat_a_failed_node_that_nobody_has_retried(paused):
    graph, desk = paused(side_by_side(pay=lambda state: 1 / (interrupt("pay?") - 1), ship=asks("ship?")))
    carry_out(desk, graph, vote(desk, where=lambda pause: pause.value == "pay?"))
    with pytest.raises(Taken, match="pay again on its old answer"):
        desk.feed.take(APPLICATION, vote(desk, where=lambda pause: pause.value == "ship?").id)
    assert ready(desk) == []


def test_a_client_is_told_at_once_of_a_desk_that_does_not_hand_off_and_of_a_wrong_address(desk):
    with serving(desk) as url:
        for address, cause in ((url, "--resume application"), (f"{url}/api", "no such route")):
            with closing(Desk(address)) as client, pytest.raises(DeskError, match=cause):
                client.next_decision(timeout=60)


def test_an_empty_user_id_is_no_owner(paused):
    assert paused(keys={"user_id": ""})[1].history.thread(ADMIN, "t").owner is None
