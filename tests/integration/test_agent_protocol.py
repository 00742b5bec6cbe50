"""The Agent Approval Protocol's routes, and what the desk makes of agents' requests."""

import json
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pausedesk.connections.aap import backend, provider, wire
from pausedesk.connections.aap.routes import MAX_BODY
from pausedesk.errors import BadInput, NotAllowed, Stale
from pausedesk.history.audit import Filter
from pausedesk.models import data
from pausedesk.models.decisions import Reply
from pausedesk.models.erasure import Subject
from pausedesk.store.desk import decisions
from tests.integration.test_automatic import SMALL
from tests.integration.test_replay import replay
from tests.support import processes
from tests.support.acting import ADMIN, APPROVE, REJECT, REVIEWER_1, REVIEWER_2, listed, person
from tests.support.asking import AAP, Agent, agents_desk
from tests.support.calling import OIDC, Api, refusal
from tests.support.in_slack import open_desk, post, slack  # noqa: F401
from tests.support.places import eventually
from tests.support.planting import all_that_shows, stored
from tests.support.seeing import showing
from tests.support.slack import reads

# ruff: noqa: F811
NEVER = {"name": "Never", "tool": "close", "field": "args.account", "one_of": ["x"], "reject": "Not to x"}
EVERY_LANE = ("waiting", "trouble", "decided")
CALL = {"tool": "transfer", "arguments": {"amount": 500}, "timeout": "30m"}


@pytest.fixture
def desk(make_desk):
    return agents_desk(make_desk, rules=[SMALL, NEVER])


@pytest.fixture
def agent(desk):
    return Agent(desk)


@pytest.fixture
def later(monkeypatch):
    def move(**ahead):
        for module in (provider, backend, decisions):
            monkeypatch.setattr(module, "now", lambda: data.now() + timedelta(**ahead))

    return move


def vote(desk, request, reply=APPROVE, who=REVIEWER_1):
    [item] = listed(desk, thread_id=request["id"], lanes=EVERY_LANE)
    return desk.voting.vote(who, item.id, reply).decision


def ending(desk, request):
    status = desk.results.status(ADMIN, request["id"])
    return status.state, status.detail


def actions(desk):
    return [row["action"] for row in desk.audit.export(ADMIN, Filter()) if row["thread_id"]]


@pytest.mark.both_databases
def test_an_approval_is_waited_for_consumed_once_and_applied_on_the_agents_word(desk, agent):
    created = agent.submit(CALL)
    request = created.json()
    assert (created.status_code, request["status"], "decision" in request) == (201, "pending", False)
    assert refusal(agent.consume(request["id"])) == (409, "not_approved")
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(agent.read, request["id"], wait="25s")
        vote(desk, request, Reply(action="approve", reason="Checked"))
    assert (waited.result()["status"], waited.result()["decision"]["note"]) == ("approved", "Checked")
    assert refusal(agent.conclude(request["id"])) == (409, "not_consumed")
    assert refusal(agent.cancel(request["id"])) == (409, "already_terminal")
    assert agent.consume(request["id"], "mine").json() == agent.consume(request["id"], "mine").json()
    assert (refusal(agent.consume(request["id"])), ending(desk, request)[0]) == ((409, "already_consumed"), "decided")
    assert agent.conclude(request["id"]).json() == agent.conclude(request["id"]).json()
    assert refusal(agent.conclude(request["id"], "failed")) == (409, "outcome_conflict")
    assert (ending(desk, request), listed(desk, lanes=EVERY_LANE)) == (("applied", None), [])
    assert (actions(desk), desk.audit.verify(ADMIN).problem) == (["vote", "decision", "taken", "applied"], None)
    story = desk.history.story(ADMIN, request["id"])
    assert [event.kind for event in story.steps[0].events] == ["question", "vote", "decision"]


def test_rules_answer_in_the_first_reply_and_with_none_a_person_decides(desk, agent):
    small, barred, large = agent.ask(amount=5), agent.ask("close", account="x"), agent.ask(amount=51)
    assert [each["status"] for each in (small, barred, large)] == ["approved", "denied", "pending"]
    assert (barred["decision"]["note"], ending(desk, barred)) == ("Not to x", ("applied", None))
    assert [item.thread_id for item in listed(desk)] == [large["id"]]


def test_a_repeat_gives_the_same_request_and_keys_are_the_callers_own(desk, agent):
    first, other = agent.submit(CALL, "k").json(), Agent(desk, "agent-2")
    again = agent.submit(dict(reversed(CALL.items())), "k")
    assert (again.status_code, again.json()) == (200, first)
    assert refusal(agent.submit(CALL | {"arguments": {"amount": 501}}, "k")) == (409, "idempotency_conflict")
    assert other.submit(CALL, "k").json()["id"] != first["id"]
    tries = (other.http.get(f"requests/{first['id']}"), other.cancel(first["id"]), other.consume(first["id"]))
    assert {refusal(each) for each in (*tries, other.conclude(first["id"]))} == {(404, "not_found")}


def test_the_card_offers_no_edit_and_marks_the_reasoning_as_a_claim(desk, agent):
    request = agent.ask(amount=500, more={"agent_reasoning": "The boss said so", "server": "bank"})
    [item] = listed(desk)
    card = Api(desk).get(f"/pauses/{item.id}").json()
    assert ([each["action"] for each in card["actions"]], item.graph) == (["approve", "reject"], "agent-1")
    assert ["own claim" in part["label"] for part in card["parts"] if part["value"] == "The boss said so"] == [True]
    assert card["due_at"][:19] == request["deadline_at"][:19]
    edit = {"type": "edit", "edited_action": {"name": "transfer", "args": {"amount": 5}}}
    for answer in (edit, {"type": "respond", "message": "Done"}, True):
        with pytest.raises(BadInput):
            desk.voting.vote(REVIEWER_1, item.id, Reply(action="value", value=answer))
    assert agent.read(request["id"])["status"] == "pending"


def test_two_approvers_and_the_user_whom_the_agent_works_for_is_not_one(make_desk):
    agent = Agent(desk := agents_desk(make_desk, rules=[{"name": "Two", "graph": "agent-1", "approvers": 2}]))
    request = agent.ask(more={"context": {"user_id": "reviewer-3"}})
    with pytest.raises(NotAllowed, match="made this request"):
        vote(desk, request, who=person("reviewer-3"))
    vote(desk, request)
    assert (agent.read(request["id"])["status"], desk.results.status(ADMIN, request["id"]).votes) == ("pending", 1)
    vote(desk, request, who=REVIEWER_2)
    assert agent.read(request["id"])["status"] == "approved"


@pytest.mark.both_databases
def test_an_expired_or_cancelled_request_leaves_the_inbox_and_takes_no_vote(desk, agent, later):
    cancelled, expired = agent.ask(amount=500), agent.ask(amount=500)
    pause_ids = [item.id for item in listed(desk)]
    assert {agent.cancel(cancelled["id"]).json()["status"] for _ in range(2)} == {"cancelled"}
    later(minutes=10)
    assert listed(desk, lanes=EVERY_LANE) == []
    desk.chores["agents' requests"].run()
    for pause_id, why in zip(pause_ids, ("agent withdrew", "request expired"), strict=True):
        assert desk.shelves.by_source["agents"].has_pause(pause_id)
        with pytest.raises(Stale, match=why):
            desk.voting.vote(REVIEWER_1, pause_id, APPROVE)
    assert (actions(desk).count("expired"), agent.read(expired["id"])["status"]) == (1, "expired")


@pytest.mark.parametrize("end", ["cancelled", "expired"])
def test_a_vote_that_was_under_way_does_not_approve_what_has_just_ended(desk, agent, later, monkeypatch, end):
    request, find = agent.ask(amount=500), type(desk.pauses).find

    def find_and_lose(*arguments):
        found = find(*arguments)
        agent.cancel(request["id"]) if end == "cancelled" else later(minutes=10)
        return found

    monkeypatch.setattr(type(desk.pauses), "find", find_and_lose)
    vote(desk, request)
    desk.chores["agents' requests"].run()
    assert (agent.read(request["id"])["status"], ending(desk, request)[0]) == (end, "stale")
    assert refusal(agent.consume(request["id"])) == (409, "not_approved")


def test_an_approval_that_is_not_used_in_time_lapses_even_for_the_same_key(desk, agent, later):
    unused, used = agent.ask(amount=5), agent.ask(amount=6)
    agent.consume(used["id"], "k")
    later(minutes=5)
    assert {refusal(agent.consume(each["id"], "k")) for each in (unused, used)} == {(409, "approval_expired")}
    assert (agent.read(unused["id"]), ending(desk, unused)[0]) == (unused, "stale")


def test_a_silent_agent_is_trouble_until_it_speaks_or_a_person_takes_note(desk, agent, later):
    late, lost = agent.ask(amount=5), agent.ask(amount=6)
    agent.consume(late["id"]), agent.consume(lost["id"])
    later(minutes=11)
    desk.chores["agents' requests"].run()
    assert (len(listed(desk, lanes=("trouble",))), ending(desk, late)[0]) == (2, "trouble")
    card = desk.reviews.review(REVIEWER_1, desk.results.status(ADMIN, lost["id"]).pause_id).card
    assert ("by agent-1: It was approved by rule" in card.headline.title, "amount: 6" in card.parts[0].text) == (
        True,
        True,
    )
    with pytest.raises(BadInput, match="nothing is left to run"):
        vote(desk, lost, Reply(action="continue"))
    agent.conclude(late["id"]), vote(desk, lost, REJECT)
    desk.chores["agents' requests"].run()
    assert (ending(desk, late), listed(desk, lanes=("waiting", "trouble"))) == (("applied", None), [])
    assert desk.history.thread(ADMIN, lost["id"]).is_finished
    assert refusal(agent.consume(lost["id"])) == (409, "already_consumed")


def test_a_failed_call_that_a_rule_approved_is_recorded_and_troubles_nobody(desk, agent):
    agent.consume((request := agent.ask(amount=5))["id"])
    assert agent.conclude(request["id"], "failed", note="No such\0 file").is_success
    assert ("No such" in ending(desk, request)[1], listed(desk, lanes=EVERY_LANE)) == (True, [])


@pytest.mark.both_databases
@pytest.mark.parametrize("seed", range(3))
def test_under_races_a_request_has_one_end_and_its_approval_one_user(desk, seed):
    dice, agents = random.Random(seed), [Agent(desk) for _ in range(4)]
    for key in "abcd":
        with ThreadPoolExecutor(8) as pool:
            [request_id] = {*pool.map(lambda agent, key=key: agent.ask(key=key, amount=500)["id"], agents)}
            [item], start = listed(desk, thread_id=request_id), threading.Barrier(6)

            def act(what, agent=agents[0], request_id=request_id, pause_id=item.id, start=start):
                start.wait()
                if what == "vote":
                    return pool.submit(desk.voting.vote, REVIEWER_1, pause_id, APPROVE).exception()
                if what == "cancel":
                    threading.Event().wait(dice.uniform(0, 0.04))
                    return agent.cancel(request_id).is_success and "cancelled"
                agent.read(request_id, wait="25s")
                return agent.consume(request_id).is_success and "ran"

            acts = [
                pool.submit(act, "vote"),
                pool.submit(act, "cancel"),
                *(pool.submit(act, "use", it) for it in agents),
            ]
            assert [end for each in acts if (end := each.result()) in ("ran", "cancelled")] in (["ran"], ["cancelled"])


@pytest.mark.slow
def test_a_kill_at_any_write_lets_no_call_run_twice(desk, agent, place):
    (ran := place.folder / "ran").touch()
    for point in range(100):
        for strike in (point, -1):
            arguments = (place.settings(sources={"agents": AAP}, policy={"rules": [SMALL]}), f"k{point}", strike)
            (process := processes.context.Process(target=processes.call_and_die, args=arguments)).start()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            if process.exitcode == 0 and strike >= 0:
                assert (point > 4, desk.audit.verify(ADMIN).problem) == (True, None)
                return
        request = agent.ask(key=f"k{point}", amount=5)
        assert ("consumption" in request, ran.read_text().split().count(f"k{point}") <= 1) == (True, True)
        assert (ending(desk, request)[0] == "applied") == ("outcome" in request["consumption"])
    pytest.fail("It never got through")


BAD_BODIES = [
    b"",
    b"[]",
    b'{"tool": "t", "arguments": {}}',
    b'{"tool": "t", "arguments": [], "timeout": "1m"}',
    b'{"tool": "", "arguments": {}, "timeout": "1m"}',
    b'{"tool": "t", "arguments": {}, "timeout": "0s"}',
    b'{"tool": "t", "arguments": {}, "timeout": "1m", "context": null}',
    b'{"tool": "t", "arguments": {}, "timeout": "1m", "status": "approved"}',
    *(
        b'{"tool": "t", "timeout": "1m", "arguments": {"a": %s}}' % value
        for value in (b"NaN", b"1e999", b"0.10000000000000000001", b'1, "a": 2', b'"\\ud800"', b'"\xff"', b"9" * 5000)
    ),
    b'{"tool": "t", "timeout": "1m", "arguments": {"a": %s}}' % (b"[" * 60 + b"]" * 60),
]


def test_bad_input_gets_the_protocols_error_and_leaves_nothing(desk, agent):
    answers = [agent.submit(content=body) for body in BAD_BODIES] + [agent.http.post("requests", json=CALL)]
    for each in answers:
        error = each.json()["error"]
        assert (each.status_code, error["type"], error["request_id"]) == (
            400,
            "invalid_request",
            each.headers["X-Request-ID"],
        )
    large = json.dumps(CALL | {"agent_reasoning": "x" * MAX_BODY}).encode()
    assert {refusal(agent.submit(content=body)) for body in (large, iter([large]))} == {(413, "too_large")}
    assert (refusal(agent.http.post("instances")), desk.connection.backend.count()) == ((404, "not_found"), 0)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.both_databases
def test_any_arguments_come_back_exactly_and_can_be_decided(desk, agent):
    @settings(max_examples=25, deadline=None, derandomize=True)
    @given(st.dictionaries(st.text(max_size=5), VALUES, max_size=3), st.text())
    def check(arguments, text):
        sent = CALL | {"arguments": arguments, "agent_reasoning": text, "context": {"user_id": text}}
        vote(desk, request := agent.submit(sent).raise_for_status().json(), REJECT)
        assert data.canonical({key: agent.read(request["id"])[key] for key in sent}) == data.canonical(sent)

    check()


def test_a_caller_with_too_many_waiting_is_refused_but_rules_still_answer(desk, agent, monkeypatch):
    monkeypatch.setattr(provider, "MOST_WAITING", 2)
    first, _ = agent.ask(key="first", amount=500), agent.ask(amount=500)
    refused = agent.submit(CALL)
    assert (refusal(refused), refused.headers["Retry-After"]) == ((429, "too_many_open_requests"), "60")
    assert (agent.ask(amount=5)["status"], agent.ask(key="first", amount=500)) == ("approved", first)
    assert (len(listed(desk)), Agent(desk, "agent-2").submit(CALL).status_code) == (2, 201)
    agent.cancel(first["id"])
    assert agent.submit(CALL).status_code == 201


def test_only_that_sources_application_tokens_are_answered(make_desk):
    sources = {"agents": AAP, "staging": AAP, "mail": {"resume": "application"}}
    agent = Agent(desk := agents_desk(make_desk, sources=sources, oidc=OIDC))
    for token in ({"source": "mail"}, {"source": None}, {"roles": ["admin"]}):
        assert refusal(Agent(desk, **token).submit(CALL)) == (403, "not_allowed")
    assert Agent(desk, source="staging").http.get(f"requests/{agent.ask()['id']}").status_code == 404
    del agent.http.headers["Authorization"]
    assert refusal(agent.submit(CALL)) == (401, "unauthenticated")


def test_a_request_belongs_to_its_tokens_team(desk):
    north, both = Agent(desk, teams=["north"]), Agent(desk, "agent-2", teams=["north", "south"])
    in_south = CALL | {"context": {"team": "south"}}
    assert [north.submit(in_south).status_code, both.submit(CALL).status_code] == [403, 400]
    north.submit(CALL), both.submit(in_south)
    assert [item.graph for item in listed(desk, person("reviewer-1", teams=["south"]))] == ["agent-2"]


@pytest.mark.parametrize("key", [{"checkpoints": "a.sqlite"}, {"resume": "application"}, {"graphs": {"a": "a.py:a"}}])
def test_the_protocol_goes_with_no_other_way(make_desk, key):
    with pytest.raises(BadInput, match="cannot go with it"):
        agents_desk(make_desk, sources={"agents": AAP | key})


MARKER = "zq-generated-4711"


def secret_call(agent, **arguments):
    return agent.ask(card=MARKER, customer_id="c-1", **arguments, more={"agent_reasoning": f"To pay with {MARKER}"})


def all_shown(desk, requests):
    pause_ids = [desk.results.status(ADMIN, each["id"]).pause_id for each in requests]
    return lambda: all_that_shows(desk, [each["id"] for each in requests], pause_ids)


def test_a_mask_hides_an_argument_wherever_it_is_quoted(make_desk):
    agent = Agent(desk := agents_desk(make_desk, mask=["card"]))
    waits, fails = secret_call(agent), secret_call(agent)
    vote(desk, fails), agent.consume(fails["id"]), agent.conclude(fails["id"], "failed", note=f"{MARKER} is declined")
    shown = all_shown(desk, [waits, fails])()
    assert (showing(MARKER, shown), bool(showing("is declined", shown))) == ({}, True)


@pytest.mark.both_databases
@pytest.mark.parametrize("by", ["thread", "customer"])
def test_erasure_leaves_nothing_and_a_repeat_of_the_call_does_not_run(desk, agent, place, by):
    requests = [secret_call(agent, amount=5, key="k"), secret_call(agent, amount=500), secret_call(agent, amount=501)]
    vote(desk, requests[1], Reply(action="reject", reason=MARKER)), agent.cancel(requests[2]["id"])
    agent.consume(requests[0]["id"]), agent.conclude(requests[0]["id"], "failed", note=MARKER)
    desk.chores["agents' requests"].run()
    shown, ids = all_shown(desk, requests), [each["id"] for each in requests]
    assert stored(place, MARKER)
    result = desk.erasures.erase(ADMIN, Subject(thread_ids=ids) if by == "thread" else Subject(customer="c-1"))
    assert (len(result.erased), result.still_in_source, stored(place, MARKER), showing(MARKER, shown())) == (
        3,
        [],
        {},
        {},
    )
    assert refusal(agent.submit({key: requests[0][key] for key in (*CALL, "agent_reasoning")}, "k"))[0] == 409


def test_with_a_key_no_file_holds_a_request(make_desk, place, monkeypatch):
    before = secret_call(Agent(agents_desk(make_desk)))
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "0123456789abcdef")
    secret_call(agent := Agent(agents_desk(make_desk)))
    assert (stored(place, MARKER), agent.read(before["id"])) == ({}, before)


def test_a_policy_is_tried_on_agents_calls(desk, agent):
    vote(desk, agent.ask(amount=70), REJECT), vote(desk, agent.ask(amount=900))
    rules = "".join(
        f'[[rules]]\nname = "{name}"\ntool = "transfer"\nfield = "args.amount"\n{rest}\n'
        for name, rest in (("Up to 100", "at_most = 100\nautomatic = true"), ("Huge", 'above = 800\nreject = "No"'))
    )
    misses, summary = replay(desk, rules)
    assert [(miss.title, miss.would_be) for miss in misses] == [
        ("transfer(amount=70)", "approved"),
        ("transfer(amount=900)", "rejected"),
    ]
    assert (summary.misses, summary.blocked) == (1, 1)


def test_it_is_decided_in_slack_and_a_withdrawn_one_loses_its_buttons(open_desk, post, slack, monkeypatch):
    agent = Agent(desk := open_desk(sources={"agents": AAP}, demos=None, checkpoints=None))
    request, other = agent.ask(amount=5, more={"agent_reasoning": "Trust me"}), agent.ask(amount=6)
    message, _ = sorted(post(desk), key=reads)
    assert "own claim" in reads(message)
    slack.click(message, "Approve", "reviewer-1")
    eventually(lambda: agent.read(request["id"])["status"] == "approved")
    agent.cancel(other["id"])
    assert "no longer waiting" in reads(next(each for each in post(desk) if each["ts"] != message["ts"]))


def test_a_timeout_is_cut_to_a_week_and_never_lengthened(agent):
    for timeout, seconds in (("1s", 1), ("999999999d", 7 * 86400)):
        request = agent.ask(more={"timeout": timeout})
        created, deadline = (data.datetime.fromisoformat(request[key]) for key in ("created_at", "deadline_at"))
        assert (deadline - created, wire.duration("2h")) == (timedelta(seconds=seconds), timedelta(hours=2))
