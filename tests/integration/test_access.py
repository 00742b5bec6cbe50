"""Every role against every action, and one team's threads against another team, through the desk and the API."""

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import count
from types import SimpleNamespace
from uuid import uuid4

import pytest
from langgraph.graph import START, StateGraph

from pausedesk.errors import NotAllowed, NotFound
from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.history.export import Export
from pausedesk.models.data import now
from pausedesk.models.erasure import Subject
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.people import Person
from pausedesk.models.refunds.account import TakenBack
from pausedesk.refunds.files.cells import ReadOptions
from pausedesk.refunds.files.layouts import Layout
from pausedesk.refunds.files.reading import FileReading
from pausedesk.refunds.files.table import Opened, table_in
from pausedesk.rules.policy import Policy
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.suspensions import Suspensions
from pausedesk.store.desk.thread_list import ThreadQuery
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REJECT, add_payment, decide, pauses, person, request_refund
from tests.support.calling import OIDC, Api
from tests.support.reading import read_payments, read_requests
from tests.support.records import records

# "finance" is a role only because the policy names it. "guest" is none at all.
POLICY = {"rules": [{"name": "wires", "tool": "wire", "role": "finance"}]}
ROLES = ("analyst", "reviewer", "developer", "finance", "admin", "application", "guest")
READERS = "analyst reviewer developer finance admin application"
DECIDERS = "reviewer finance admin"
REQUESTERS = "reviewer developer admin"
OWNER = person("owner", "developer", teams=["red"])
LANES = PauseQuery(lanes=("waiting", "trouble", "decided"))

# Each is called with the person first, and then with these, for `t`, the red team's things.
ABOUT_ONE = {
    "reviews.review": lambda t: [t.pause],
    "results.latest": lambda t: [t.decision.pause_id],
    "results.of_decision": lambda t: [t.decision],
    "results.attempts": lambda t: [t.decision],
    "consequences.rulings": lambda t: [[t.decision]],
    "consequences.calls": lambda t: [t.decision],
    "results.status": lambda t: [t.thread],
    "results.standing": lambda t: [t.thread],
    "results.of_thread": lambda t: [t.thread],
    "launcher.status": lambda t: [1],
    "launcher.first_of": lambda t: [t.thread],
    "history.thread": lambda t: [t.thread],
    "history.story": lambda t: [t.thread],
    "history.steps": lambda t: [t.thread],
    "history.checkpoints": lambda t: [t.thread],
    "history.state": lambda t: [t.thread, t.checkpoint],
    "history.inspect": lambda t: [t.thread, t.checkpoint],
    "book.one": lambda t: ["paid"],
    "receipts.receipt": lambda t: ["paid"],
}
ABOUT_MANY = {
    "inbox.page": lambda t: [LANES],
    "inbox.rank": lambda t: [LANES, t.pause, None],
    "inbox.totals": lambda t: [LANES],
    "inbox.fresh": lambda t: [("waiting", "failed")],
    "queue.comments": lambda t: [t.pause],
    "inbox.decided": lambda t: [],
    "results.failed_attempts": lambda t: [t.failed_thread],
    "threads.page": lambda t: [ThreadQuery(), {"limit": 9}],
    "threads.export": lambda t: [ThreadQuery()],
    "threads.graphs": lambda t: [],
    "book.all": lambda t: [],
    "book.page": lambda t: [RefundQuery(), {"limit": 9}],
    "book.totals": lambda t: [],
    "book.export": lambda t: [],
    "audit.page": lambda t: [Filter(), {"limit": 9}],
    "book.paid": lambda t: [Period()],
    "audit.as_stored": lambda t: [Filter()],
    "audit.export": lambda t: [Filter()],
    "insights.report": lambda t: [Period()],
    "record.cases": lambda t: [Period(), {"unasked": True}],
    "record.data_set": lambda t: [Period()],
    "replays.replay": lambda t: [Policy(), Period()],
    "feed.page": lambda t: [],
    "monitor.work": lambda t: [],
    "launcher.starting": lambda t: [],
}
ON_A_PAUSE = [
    ("remedies.retry", REQUESTERS, lambda t: ["paid"]),
    ("remedies.release", DECIDERS, lambda t: ["paid"]),
    ("remedies.again", REQUESTERS, lambda t: ["paid"]),
    ("remedies.dismiss", DECIDERS, lambda t: ["paid"]),
    ("voting.vote", DECIDERS, lambda t: [t.question(), APPROVE]),
    ("voting.vote", DECIDERS, lambda t: [t.question(), REJECT]),
    ("voting.vote", REQUESTERS, lambda t: [t.failure(), CONTINUE]),
    ("bulk.plan", DECIDERS, lambda t: [[t.question()], "approve"]),
    ("bulk.decide", DECIDERS, lambda t: [t.desk.bulk.plan(ADMIN, [t.question()], "approve"), APPROVE]),
    ("queue.claim", DECIDERS, lambda t: [t.question()]),
    ("queue.release", DECIDERS, lambda t: [t.pause]),
    ("reruns.detour", READERS, lambda t: [t.failed_thread, t.failed_at]),
    ("reruns.rerun", "developer admin", lambda t: [t.failed_thread, t.failed_at, {}, None]),
    ("queue.comment", f"{DECIDERS} developer", lambda t: [t.pause, "A comment"]),
]
ACTIONS = [
    *((name, READERS, given) for name, given in (ABOUT_ONE | ABOUT_MANY).items()),
    *ON_A_PAUSE,
    ("launcher.launch", "developer admin", lambda t: ["broken", {"a": 1}]),
    ("launcher.launch", REQUESTERS, lambda t: ["refund", t.request()]),
    ("imports.check", REQUESTERS, lambda t: []),
    ("imports.payments", REQUESTERS, lambda t: ["p.csv", sheet(read_payments, "customer_id,payment_id")]),
    ("imports.requests", REQUESTERS, lambda t: [sheet(read_requests, "request_id,payment_id")]),
    ("imports.read", REQUESTERS, lambda t: [reading()]),
    ("layouts.all", REQUESTERS, lambda t: []),
    ("layouts.save", REQUESTERS, lambda t: ["Generated", Layout()]),
    (
        "layouts.remove",
        REQUESTERS,
        lambda t: [t.desk.refunds.layouts.save(ADMIN, "Generated", Layout()) or "Generated"],
    ),
    ("samples.scenario", REQUESTERS, lambda t: ["Automatic"]),
    ("samples.load", REQUESTERS, lambda t: []),
    ("book.is_own", READERS, lambda t: ["paid"]),
    ("book.reconcile", READERS, lambda t: []),
    ("book.reconcile", "admin", lambda t: [{"settle": True}]),
    ("suggestions.of", READERS, lambda t: [Period()]),
    ("automatic.suspended", READERS, lambda t: []),
    ("audit.verify", READERS, lambda t: []),
    ("remedies.void", "admin", lambda t: [t.request()["payment_id"], "generated"]),
    ("remedies.lift", "admin", lambda t: [held(t), "generated"]),
    ("automatic.lift", "admin", lambda t: [suspended(t.desk)]),
    ("sessions.open", "admin", lambda t: []),
    ("sessions.accounts", "admin", lambda t: []),
    ("sessions.end", "admin", lambda t: [signed_in(t.desk)]),
    ("sessions.untie", "admin", lambda t: [signed_in(t.desk)]),
    ("erasures.erase", "admin", lambda t: [Subject(owner="nobody")]),
    ("invitations.all", "admin", lambda t: []),
    ("doctor.check", "admin", lambda t: []),
    ("custody.take_over", "admin", lambda t: []),
    ("tokens.create", "admin", lambda t: [OWNER]),
    ("tokens.all", "admin", lambda t: []),
    ("tokens.revoke", "admin", lambda t: [t.desk.tokens.create(ADMIN, OWNER)[0].id]),
]
# These say what to offer a person, and refuse nobody.
OFFERS = {"launcher.graphs", "samples.available", "samples.are_wanted"}
# These are the two halves of `voting.vote`, which is tried itself.
HALVES = {"voting.check", "pauses.acting"}
# These need another way to sign in. test_invitations.py tries them for every role.
INVITING = {"invitations.invite", "invitations.remove"}
# These lead to a source, whose services then check access. test_sources.py tries them.
WAYS = ("sources", "shelves")
# These need a desk that hands off. Each is tried for every role by a test of its own below.
HAND_OFF = {
    "feed.take": ("application", "/decisions/1/take", {}),
    "feed.outcome": ("application", "/decisions/1/outcome", {"receipt": "unknown"}),
    "feed.report": ("application admin", "/reports", {"thread_id": "t"}),
}

ROUTES = [
    ("admin", lambda t: ["/erasures", {"owner": "nobody"}]),
    (READERS, lambda t: ["/pauses"]),
    (READERS, lambda t: ["/decisions"]),
    (READERS, lambda t: [f"/pauses/{t.pause}"]),
    (READERS, lambda t: [f"/pauses/{t.decision.pause_id}/decision"]),
    (READERS, lambda t: ["/launches/1"]),
    (READERS, lambda t: ["/history", {"thread_id": t.thread}]),
    (READERS, lambda t: ["/status", {"thread_id": t.thread}]),
    (READERS, lambda t: ["/comparison", {"thread_id": t.rerun}]),
    ("developer admin", lambda t: ["/reruns", {"thread_id": t.failed_thread, "checkpoint_id": t.failed_at}]),
    (DECIDERS, lambda t: [f"/pauses/{t.question()}/votes", {"action": "approve"}]),
    (DECIDERS, lambda t: [f"/pauses/{t.question()}/votes", {"action": "reject", "reason": "No"}]),
    (REQUESTERS, lambda t: [f"/pauses/{t.failure()}/votes", {"action": "continue"}]),
    (REQUESTERS, lambda t: ["/launches", {"graph": "refund", "input": t.request()}]),
    ("developer admin", lambda t: ["/launches", {"graph": "broken", "input": {"a": 1}}]),
]


def sheet(read, columns):
    return read(f"{columns},amount,currency\nX1,X2,1.00,GBP".encode(), "x.csv", ReadOptions())


def reading():
    return FileReading(table_in(Opened("id,amount,currency\nX1,1.00,GBP"), "payments", ReadOptions()), ReadOptions())


def held(things):
    hold = TakenBack(id="dispute", payment_id=things.request()["payment_id"], kind="hold", note="generated")
    records(things.desk).ledger.payments.change(hold.payment_id, lambda account: account.plus([hold]), by="importer")
    return hold.payment_id


def suspended(desk):
    Suspensions(records(desk).database, desk.store_name).add(rule := uuid4().hex, "generated")
    return rule


def signed_in(desk):
    desk.sessions.begin(
        {"iss": "https://login.example", "sub": "1", "email": "visitor", "email_verified": True}, "generated"
    )
    return "visitor"


@pytest.fixture
def desk(make_desk):
    broken = StateGraph(dict).add_node("fail", lambda state: 1 / 0).add_edge(START, "fail").compile()
    desk = make_desk([Attached(name="broken", graph=broken, rerun=True)], demos=True, oidc=OIDC, policy=POLICY)
    desk.indexer.catch_up()
    return desk


def red_things(desk):
    names = (f"R{number}" for number in count())

    def request(name=None):
        add_payment(desk, name := name or next(names))
        return {"request_id": name, "payment_id": name, "amount": "45.00", "currency": "GBP"}

    def question(name=None):
        return request_refund(desk, who=OWNER, team="red", **request(name))

    def failure():
        desk.applier.apply(thread_id := desk.launcher.launch(OWNER, "broken", {"a": 1}, team="red").thread_id)
        return pauses(desk, thread_id)[0].id

    decision, pause = decide(desk, question("paid"), who=ADMIN), question("open")
    desk.queue.comment(OWNER, pause, "A comment")
    failed = desk.reviews.review(ADMIN, failure()).pause
    desk.applier.apply(rerun := desk.reruns.rerun(OWNER, failed.thread_id, failed.checkpoint_id, {}).thread_id)
    desk.launcher.launch(OWNER, "broken", {"a": "not started"})
    things = {"decision": decision, "pause": pause, "thread": "refund-open", "rerun": rerun}
    things |= {"failed_thread": failed.thread_id, "failed_at": failed.checkpoint_id}
    checkpoint = pauses(desk, "refund-open")[0].checkpoint_id
    return SimpleNamespace(
        desk=desk, request=request, question=question, failure=failure, checkpoint=checkpoint, **things
    )


def areas(desk):
    return vars(desk.sources["default"]) | vars(desk.whole) | vars(desk.refunds)


def act(desk, name, who, given):
    area, method = name.split(".")
    takes_options = given and isinstance(given[-1], dict) and method != "launch"
    arguments, options = (given[:-1], given[-1]) if takes_options else (given, {})
    result = getattr(areas(desk)[area], method)(who, *arguments, **options)
    if area == "bulk" and result[0].fate == "refused":
        raise (NotAllowed if "may not" in result[0].why else NotFound)(result[0].why)
    if area == "replays":
        return list(result[0]), result[1]
    return list(result) if isinstance(result, Iterator | Export) else result


def call(api, headers, path, given=None):
    if path.endswith(("/votes", "/launches", "/reruns", "/erasures")):
        return api.post(path, given, headers)
    return api.get(path, headers, **given or {})


def test_the_tables_name_every_action_and_every_route(desk):
    methods = {
        f"{area}.{name}"
        for area, part in areas(desk).items()
        if area not in ("access", "settings", *WAYS)
        for name, method in inspect.getmembers(part, inspect.ismethod)
        if not name.startswith("_") and "who" in inspect.signature(method).parameters
    }
    assert methods == {name for name, _, _ in ACTIONS} | OFFERS | HAND_OFF.keys() | HALVES | INVITING
    things = red_things(desk)
    paths = {re.sub(r"(?<=s/)\w+", "{}", f"/v1{given(things)[0]}") for _, given in ROUTES}
    paths |= {f"/v1{path}".replace("/1/", "/{}/") for _, path, _ in HAND_OFF.values()}
    assert paths == {re.sub(r"\{\w+\}", "{}", path) for path in Api(desk).document["paths"]}


def test_every_role_against_every_route_of_the_hand_off(hand_off):
    api = Api(hand_off(reports=True, oidc=OIDC, policy=POLICY))
    tokens = {role: api.bearer(person(f"{role}-9", role)) for role in ROLES if role != "guest"}
    for allowed, path, body in HAND_OFF.values():
        assert {role for role, token in tokens.items() if api.post(path, body, token).status_code != 403} == set(
            allowed.split()
        )


def test_every_role_against_every_action_of_the_desk(desk):
    things = red_things(desk)
    people = {role: person(f"{role}-9", role, teams=["red"]) for role in ROLES}
    people["expired"] = replace(ADMIN, expires_at=now() - timedelta(seconds=1))
    for name, allowed, given in ACTIONS:
        passed = set()
        for role, who in people.items():
            with suppress(NotAllowed):
                act(desk, name, who, given(things))
                passed.add(role)
        assert passed == set(allowed.split()), name
    assert {role for role, who in people.items() if desk.refunds.samples.available(who)} == set(REQUESTERS.split())
    offered = {role: {graph.name for graph in desk.launcher.graphs(who)} for role, who in people.items()}
    assert (offered["analyst"], offered["reviewer"], "broken" in offered["developer"]) == (set(), {"refund"}, True)


def test_every_role_against_every_route(desk, monkeypatch):
    api, things = Api(desk), red_things(desk)
    with monkeypatch.context() as patch:
        # As if the policy had named "guest" when the token was made.
        patch.setattr(desk.access, "roles", frozenset(ROLES))
        tokens = {role: api.bearer(person(f"{role}-9", role, teams=["red"])) for role in ROLES}
    for number, (allowed, given) in enumerate(ROUTES):
        found = {role: call(api, headers, *given(things)).status_code for role, headers in tokens.items()}
        assert {role for role, status in found.items() if status in (200, 202)} == set(allowed.split()), number
        assert set(found.values()) <= {200, 202, 403}, number
        assert call(api, {}, *given(things)).status_code == 401


@pytest.mark.both_databases
def test_another_teams_threads_are_in_no_list_count_or_export(desk):
    api, outsider = Api(desk), person("outsider", "reviewer", "developer", teams=["blue"])
    headers, nothing = api.bearer(outsider), SimpleNamespace(pause="none", failed_thread="none")

    def seen(who, things):
        return {name: act(desk, name, who, given(things)) for name, given in ABOUT_MANY.items()}

    def served():
        return api.get("/pauses", headers, status=["waiting", "failed"]).json(), api.client.get(
            "/metrics", headers=headers
        ).text

    empty, empty_over_http = seen(outsider, nothing), served()
    things = red_things(desk)
    assert (seen(outsider, things), served()) == (empty, empty_over_http)
    # Only an admin also sees the entry of the outsider's token.
    everything = seen(person("member", "analyst", teams=["red"]), things)
    of_admin = seen(ADMIN, things)
    assert {name for name in ABOUT_MANY if everything[name] != of_admin[name]} == {
        "audit.page",
        "audit.export",
        "audit.as_stored",
    }
    assert [entry.action for entry in of_admin["audit.as_stored"] if entry not in everything["audit.as_stored"]] == [
        "token created"
    ]
    assert [name for name in ABOUT_MANY if everything[name] == empty[name]] == []
    # The owner sees their own threads even after leaving the team.
    assert seen(replace(OWNER, teams=frozenset()), things) == everything


@pytest.mark.both_databases
def test_another_teams_thread_cannot_be_opened_or_acted_on_by_its_id(desk):
    api, things = Api(desk), red_things(desk)
    outsider = Person(name="outsider", roles=frozenset({"reviewer", "developer"}), teams=frozenset({"blue"}))
    for name, given in [*ABOUT_ONE.items(), *((name, given) for name, _, given in ON_A_PAUSE)]:
        with pytest.raises(NotFound):
            act(desk, name, outsider, given(things))
    with pytest.raises(NotFound):
        desk.reviews.review(outsider, things.decision.pause_id)
    headers = api.bearer(outsider)
    assert [call(api, headers, *given(things)).status_code for _, given in ROUTES[3:-2]] == [404] * len(ROUTES[3:-2])
    assert api.post("/launches", {"graph": "broken", "input": {}, "team": "red"}, headers).status_code == 403
