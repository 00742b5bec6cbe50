"""Threads of every kind with a marker in every field, and a search for it in all that a desk stores."""

import operator
import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypedDict

import psycopg
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt

from pausedesk import ApprovalRequest, ask_approval
from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.models.decisions import Reply
from pausedesk.store.desk.thread_list import ThreadQuery
from tests.support import seeing
from tests.support.acting import (
    ADMIN,
    REVIEWER_1,
    add_payment,
    decide,
    pauses,
    person,
    request_refund,
    value,
)
from tests.support.foreign import config
from tests.support.handing import client_of
from tests.support.records import records

KINDS = ("unasked", "approved", "rejected", "answered", "edited", "refused", "given-up")
WAYS = ("own", "attach", "hand-off", "reports")
PEOPLE = {"admin": {"roles": ["admin"]}}
_ALLOWS = {"allow_accept": True, "allow_edit": True, "allow_ignore": True, "allow_respond": False}


class State(TypedDict, total=False):
    kind: str
    iban: str
    customer_id: str
    messages: list
    log: Annotated[list, operator.add]


def ask(state):
    iban = state["iban"]
    if state["kind"] in ("approved", "rejected"):
        request = ApprovalRequest(
            title=f"Pay {iban}",
            amount=4500,
            currency="GBP",
            customer=state["customer_id"],
            requested_by=f"{iban}-clerk",
            why=iban,
            flags=[iban],
            details={iban: iban},
        )
        return {"log": [ask_approval(request).reason]}
    if state["kind"] == "edited":
        return {"log": [interrupt({"action_request": {"action": "pay", "args": {"to": iban}}, "config": _ALLOWS})]}
    answer = interrupt({"is this": iban})
    if state["kind"] == "given-up":
        raise ValueError(f"the bank refused {iban}")
    return {"log": [answer]}


def shop(saver=None):
    inner = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
    builder = StateGraph(State).add_node("check", inner).add_node("ship", lambda state: {"log": [state["iban"]]})
    builder.add_conditional_edges(START, lambda state: {"unasked": END, "refused": "ship"}.get(state["kind"], "check"))
    return builder.compile(saver, interrupt_before=["ship"])


def order(kind, marker):
    said = [{"role": "user", "content": f"My IBAN is {marker}"}]
    return {"kind": kind, "iban": f"{marker}-iban", "customer_id": f"{marker}-customer", "messages": said}


@dataclass
class Shop:
    """A desk on the graph above, in one of the `WAYS`, with the application that it may need."""

    way: str
    desk: Any
    saver: Any = None
    client: Any = None

    def start(self, thread_id, kind, marker, owner=None):
        owner = owner or f"{marker}-owner"
        if self.way == "own":
            self.desk.launcher.launch(person(owner, "developer"), "shop", order(kind, marker), thread_id=thread_id)
            self.desk.applier.apply(thread_id)
        else:
            shop(self.saver).invoke(order(kind, marker), config(thread_id, user_id=owner, email=marker))
            self.report(thread_id)
        if self.client and kind == "refused":
            self.client.report_breakpoint(thread_id)
        self.desk.indexer.catch_up()

    def report(self, thread_id):
        if self.way == "reports":
            self.client.report(self.saver, thread_id)

    def decide(self, thread_id, reply):
        [pause] = pauses(self.desk, thread_id)
        self.desk.indexer.catch_up()
        self.desk.queue.claim(REVIEWER_1, pause.id)
        self.desk.queue.comment(REVIEWER_1, pause.id, f"About {reply.reason}", key="comment")
        decision = self.desk.voting.vote(REVIEWER_1, pause.id, replace(reply, key="vote")).decision
        if self.client and decision.verdict != "refuse":
            with suppress(ValueError), self.client.next_decision(thread_id=thread_id, timeout=60) as taken:
                shop(self.saver).invoke(taken.command, config(thread_id))
        self.desk.applier.apply(thread_id)
        if self.client:
            self.desk.chores["hand-off"].run()
        return pause.id

    def plant(self, name, marker, owner=None):
        """One finished thread of each kind. Gives their ids, and their pauses' ids."""
        edit = [{"type": "edit", "args": {"action": "pay", "args": {"to": f"{marker}-other"}}}]
        replies = {
            "approved": [Reply(action="approve")],
            "rejected": [Reply(action="reject")],
            "answered": [value({marker: marker})],
            "edited": [value(edit)],
            "refused": [Reply(action="reject")],
            "given-up": [value(marker), Reply(action="reject")],
        }
        asked = []
        for kind in KINDS:
            self.start(f"{name}-{kind}", kind, marker, owner)
            asked += [self.decide(f"{name}-{kind}", replace(it, reason=marker)) for it in replies.get(kind, ())]
        thread_ids = [f"{name}-{kind}" for kind in KINDS]
        if self.way == "own":
            asked += plant_refunds(self.desk, name, marker, owner)
            thread_ids += [f"refund-{name}-{end}" for end in ("automatic", "paid", "rejected")]
        self.desk.indexer.catch_up()
        return thread_ids, asked


def plant_refunds(desk, name, marker, owner=None):
    who, asked = person(owner or f"{marker}-owner", "developer"), []
    add_payment(desk, name, "5000.00", customer=f"{marker}-customer")
    for end, amount, action in (("automatic", "10", None), ("paid", "45", "approve"), ("rejected", "46", "reject")):
        pause_id = request_refund(desk, f"{name}-{end}", amount, name, who=who, reason=f"{marker} arrived broken")
        if action:
            asked.append(decide(desk, pause_id, Reply(action=action, reason=marker)).pause_id)
    return asked


def open_shop(way, place, make_desk, stack, serde=None, **settings):
    settings = {"people": PEOPLE} | settings
    graphs = [Attached(name="shop", graph=shop(), rerun=True)]
    if way == "own":
        own = {"checkpoints": place.checkpoints_url, "demos": True} if place.is_postgres else {"checkpoints": None}
        return Shop(way, make_desk(graphs, **own, **settings))
    saver = InMemorySaver(serde=serde) if way == "reports" else stack.enter_context(place.app_saver(serde))
    if way == "attach":
        return Shop(way, make_desk(graphs, **settings), saver)
    own = {"demos": None, "create_tables": True} if way == "reports" else {}
    desk = make_desk(foreign=way != "reports", resume="application", **own, **settings)
    return Shop(way, desk, saver, stack.enter_context(client_of(desk)))


def rows_of(url):
    """By table, each row of a PostgreSQL database as text."""
    with closing(psycopg.connect(url)) as connection:
        connection.execute("SET bytea_output = escape")
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        return {
            name: sorted(row for (row,) in connection.execute(f"SELECT t::text FROM {name} t")) for (name,) in tables
        }


def stored(place, marker, *, own_store=True):
    """The desk's files and tables that hold the marker, each with the text around it."""
    # Closing a file drops this process's locks on it, so another process reads it.
    files = [path for path in (place.folder / "home").rglob("*") if path.is_file()]
    texts = {path.name: _read_apart(path) for path in files}
    for url in filter(None, (place.database_url, own_store and place.checkpoints_url)):
        texts |= {name: "\n".join(rows) for name, rows in rows_of(url).items()}
    return seeing.showing(marker, texts)


def _read_apart(path):
    return subprocess.run(["cat", path], capture_output=True, check=False).stdout.decode("latin-1")


def all_that_shows(desk, thread_ids, pause_ids):
    """What an admin reads in every page, route and export."""
    return seeing.lists(desk, "admin") | seeing.links(desk, "admin", thread_ids, pause_ids)


def records_of(desk, thread_ids):
    """All that the desk keeps of these threads, to compare."""
    own, found = records(desk), {}
    for key in thread_ids:
        decisions = own.decisions.of_thread(key)
        found[key] = [
            decisions,
            own.decisions.voted_values(key),
            own.launches.of_thread(key),
            own.ledger.of_thread(key),
            [desk.queue.comments(ADMIN, each.pause_id) for each in decisions],
            list(desk.audit.export(ADMIN, Filter(thread_id=key))),
            list(desk.history.checkpoints(ADMIN, key)),
            list(desk.threads.export(ADMIN, ThreadQuery(search=key))),
        ]
    return found
