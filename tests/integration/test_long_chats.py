"""Only part of a long thread is read, and nothing is lost by that."""

import asyncio
import json
import random
from contextlib import AsyncExitStack, aclosing
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from pausedesk.models.data import MASK
from pausedesk.models.decisions import Reply
from pausedesk.models.erasure import Subject
from pausedesk.store.checkpoints.log import StoredLog
from pausedesk.store.desk.insights import Period
from pausedesk_client import AsyncDesk
from tests.support.acting import ADMIN, listed, pauses
from tests.support.calling import Api
from tests.support.foreign import config
from tests.support.handing import client_of, serving
from tests.support.places import Place
from tests.support.shapes import asks, chain

CARD, TURNS, PADDING = "4242-4242-4242", 12, "generated " * 500


def holds_a_card_briefly():
    """In the fourth turn a card is in the state for one step, and the last turn's question quotes it."""

    def look_up(state):
        return {"order": {"card": CARD}} if state["order"].get("turn") == 3 else {}

    def reply(state):
        return {"order": {}, "log": [interrupt(f"Pay to {CARD}?") if state["order"].get("pay") else "Hello"]}

    return chain(look_up=look_up, reply=reply)


@pytest.mark.both_databases
@pytest.mark.parametrize("durability", ["sync", "async"])
@pytest.mark.parametrize("pruned", [None, "writes", "checkpoints"])
def test_a_mask_knows_a_value_that_has_long_left_the_state(saver, place, make_desk, durability, pruned):
    graph = holds_a_card_briefly().compile(saver)
    for turn in range(TURNS):
        graph.invoke({"order": {"turn": turn}}, config(), durability=durability)
    before = graph.get_state(config()).config["configurable"]["checkpoint_id"]
    if pruned:
        table = "checkpoint_writes" if place.is_postgres and pruned == "writes" else pruned
        place.app_sql(f"DELETE FROM {table} WHERE checkpoint_id < '{before}'")
    graph.invoke({"order": {"pay": True}}, config())
    assert [item.title for item in listed(make_desk(foreign=True, mask=["card"]))] == [f"Pay to {MASK}?"]


@pytest.mark.both_databases
def test_a_mask_knows_a_value_that_only_a_checkpoint_holds(saver, make_desk):
    graph = chain(reply=lambda state: {"log": [interrupt(f"Pay to {CARD}?") if "pay" in state["order"] else ""]})
    graph = graph.compile(saver)
    for order in [*[{}] * TURNS, {"card": CARD}, {}, {}, {"pay": True}]:
        graph.invoke({"order": order}, config(), durability="exit")
    assert [item.title for item in listed(make_desk(foreign=True, mask=["card"]))] == [f"Pay to {MASK}?"]


class Form(TypedDict):
    typed: Annotated[dict, lambda _, text: {"card": text.removeprefix("My card is ")} if "card" in text else {}]
    pay: bool


def asks_at_last(saver):
    """The card is under its key only after the reducer has run, and only until the next turn."""
    builder = StateGraph(Form).add_node("reply", lambda state: interrupt(f"Pay to {CARD}?") if state["pay"] else None)
    return builder.add_edge(START, "reply").compile(saver)


def talk(graph, turns, **first):
    for turn in range(turns):
        graph.invoke({"typed": "Hello", "pay": False} | ({} if turn else first), config())


def titles(desk):
    desk.indexer.catch_up()
    [item] = listed(desk)
    return {item.title, desk.reviews.review(ADMIN, item.id).pause.value}


FLEETING = {"made by a reducer": {"typed": f"My card is {CARD}"}, "outside the schema": {"card": CARD}}


@pytest.mark.both_databases
@pytest.mark.parametrize("fleeting", FLEETING)
def test_a_mask_knows_a_value_that_no_node_wrote(saver, make_desk, fleeting):
    talk(graph := asks_at_last(saver), 2)
    talk(graph, 50, **FLEETING[fleeting])
    graph.invoke({"pay": True}, config())
    assert titles(make_desk(foreign=True, mask=["card"])) == {f"Pay to {MASK}?"}


@pytest.mark.both_databases
@pytest.mark.parametrize("fleeting", FLEETING)
def test_after_a_restart_a_mask_reads_only_what_is_new_or_has_a_hidden_value(saver, make_desk, monkeypatch, fleeting):
    graph, first = asks_at_last(saver), make_desk(foreign=True, mask=["card"])
    for turns, given in ((TURNS, {}), (1, FLEETING[fleeting]), (TURNS, {})):
        talk(graph, turns, **given)
        first.indexer.catch_up()
    graph.invoke({"pay": True}, config())
    read, contents = set(), StoredLog.contents
    monkeypatch.setattr(StoredLog, "contents", lambda *call: (read.add(it[0]) or it for it in contents(*call)))
    assert titles(make_desk(foreign=True, mask=["card"])) == {f"Pay to {MASK}?"}
    assert len(read) == 4


@pytest.mark.both_databases
def test_a_mask_searches_anew_if_the_checkpoint_that_it_noted_is_pruned(saver, place, make_desk):
    talk(graph := asks_at_last(saver), TURNS, **FLEETING["made by a reducer"])
    make_desk(foreign=True, mask=["card"]).indexer.catch_up()
    noted = next(state for state in graph.get_state_history(config()) if state.values["typed"])
    place.app_sql(f"DELETE FROM checkpoints WHERE checkpoint_id = '{noted.config['configurable']['checkpoint_id']}'")
    graph.invoke({"pay": True}, config())
    assert titles(make_desk(foreign=True, mask=["card"])) == {f"Pay to {MASK}?"}


def prune(place):
    for table in ("checkpoint_writes" if place.is_postgres else "writes", "checkpoints"):
        place.app_sql(f"DELETE FROM {table} WHERE checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)")


@pytest.mark.both_databases
@pytest.mark.parametrize("fleeting", FLEETING)
@pytest.mark.parametrize("is_asked_first", [True, False])
def test_a_quote_stays_hidden_after_its_value_is_pruned(saver, place, make_desk, fleeting, is_asked_first):
    talk(graph := asks_at_last(saver), 3, **FLEETING[fleeting])
    graph.invoke({"pay": is_asked_first}, config())
    make_desk(foreign=True, mask=["card"]).indexer.catch_up()
    prune(place)
    graph.invoke({"pay": True}, config()) if not is_asked_first else None
    assert titles(make_desk(foreign=True, mask=["card", "pin"])) == {f"Pay to {MASK}?"}
    assert titles(make_desk(foreign=True, mask=["pin"])) == {f"Pay to {CARD}?"}


@pytest.mark.both_databases
def test_a_deleted_threads_records_stay_masked_until_an_erasure_takes_the_fingerprints(saver, make_desk):
    talk(graph := asks_at_last(saver), 3, card=CARD)
    graph.invoke({"pay": True}, config())
    desk = make_desk(foreign=True, mask=["card"], resume="application")
    desk.voting.vote(ADMIN, listed(desk)[0].id, Reply(action="value", value={"pay": False}, reason=f"I know {CARD}"))
    with client_of(desk) as client, client.next_decision(thread_id="t") as decision:
        graph.invoke(decision.command, config())
    saver.delete_thread("t")
    (desk := make_desk(foreign=True, mask=["card"], resume="application")).indexer.refresh(["t"])
    [row] = desk.record.data_set(ADMIN, Period())
    assert (row["question"], row["reason"]) == (f"Pay to {MASK}?", f"I know {MASK}")
    kept = desk.indexer.tables.owners.fingerprints
    assert len(kept("t")) == 1
    assert CARD not in str(kept("t"))
    desk.erasures.erase(ADMIN, Subject(thread_ids=["t"]))
    assert not kept("t")


def test_a_key_that_is_masked_later_is_searched_for_from_the_start(saver, make_desk):
    talk(graph := asks_at_last(saver), TURNS, card=CARD)
    graph.invoke({"pay": True}, config())
    desk = make_desk(foreign=True, mask=["pin"])
    assert titles(desk) == {f"Pay to {CARD}?"}
    # A process has its new keys a moment before it has the index for them.
    (reader := desk.indexer.reader).secrets.mask.keys = frozenset({"card"})
    assert reader.shown(f"Pay to {CARD}?", "t") == f"Pay to {MASK}?"


@pytest.mark.parametrize("seed", range(6))
def test_whenever_the_desk_looks_or_restarts_its_mask_knows_every_value_that_the_thread_has_held(
    saver, make_desk, seed
):
    dice, cards = random.Random(seed), []
    inner = chain(keep=lambda state: {"order": state["order"].get("inner", {})}).compile()
    graph = chain(call=lambda state: inner.invoke(state) and None, drop=lambda state: {"order": {}}).compile(saver)
    desk = make_desk(foreign=True, mask=["card"])
    for turn in range(25):
        held = {"card": f"{turn:04}-4242-4242"}
        given = [{"order": held}, {"order": {"inner": held}}, {"log": [held]}, {"log": [json.dumps(held)]}, held, {}]
        graph.invoke({"order": {}} | (chosen := dice.choice(given)), config())
        cards += [held["card"]] * bool(chosen)
        desk = make_desk(foreign=True, mask=["card"]) if dice.random() < 0.3 else desk
        if dice.random() < 0.5:
            desk.indexer.catch_up()
        if dice.random() < 0.5:
            assert desk.indexer.reader.shown([*cards, "9999-4242"], "t") == [*[MASK] * len(cards), "9999-4242"]


class Counting(JsonPlusSerializer):
    large = 0

    def loads_typed(self, data):
        Counting.large += len(data[1] or b"") > len(PADDING)
        return super().loads_typed(data)


def chat(saver):
    inner = chain(ask=asks("Go on?")).compile()
    return chain(reply=lambda state: {"log": [PADDING]}, review=lambda state: inner.invoke(state) and None).compile(
        saver
    )


def assert_has_all(desk, stored):
    history = Api(desk).get("/history", thread_id="t", limit=200).json()["items"]
    assert [item["checkpoint_id"] for item in history] == sorted(each.checkpoint["id"] for each in stored)
    [pause] = pauses(desk, "t")
    assert (pause.path, pause.state["log"].count(PADDING) > TURNS) == (("review", "ask"), True)


def test_a_reported_chat_numbers_no_run_wrongly(hand_off):
    graph, desk = chain(reply=lambda state: {"log": ["Hello"]}).compile(InMemorySaver()), hand_off(reports=True)
    for _ in range(TURNS):
        graph.invoke({"log": []}, config())
    with client_of(desk) as client:
        client.report(graph.checkpointer, "t")
    pages = [desk.history.story(ADMIN, "t", page=page).steps for page in (1, 2)]
    first, second = ([step.run for step in steps if list(step.nodes) == ["reply"]] for steps in pages)
    assert (first, second) == ([*range(1, len(first) + 1)], [1] * (TURNS - len(first)))


@pytest.fixture
def elsewhere(request, tmp_path):
    """The application's place, which the desk cannot read."""
    if request.param == "postgres":
        with request.getfixturevalue("postgres").database() as url:
            yield Place(tmp_path, checkpoints_url=url, database_url=url)
    else:
        yield Place(tmp_path)


@pytest.mark.parametrize(
    ("elsewhere", "in_memory"), [("sqlite", True), ("sqlite", False), ("postgres", False)], indirect=["elsewhere"]
)
def test_a_report_decodes_no_more_at_a_late_turn_than_at_an_early_one(elsewhere, hand_off, in_memory):
    desk, decoded = hand_off(reports=True), []
    with elsewhere.app_saver(serde := Counting()) as saver, client_of(desk) as client:
        graph = chat(InMemorySaver(serde=serde) if in_memory else saver)
        for turn in range(TURNS + 1):
            graph.invoke(Command(resume="yes"), config()) if turn else None
            graph.invoke({"log": []}, config())
            Counting.large = 0
            client.report(graph.checkpointer, "t")
            decoded.append(Counting.large)
        assert_has_all(desk, graph.checkpointer.list(config()))
    assert decoded[-1] == decoded[2] > 0


@pytest.mark.parametrize("elsewhere", ["sqlite", "postgres"], indirect=True)
def test_an_asynchronous_saver_is_reported_whole_turn_by_turn(elsewhere, hand_off):
    async def converse(url):
        async with AsyncExitStack() as stack:
            kind = AsyncPostgresSaver if elsewhere.is_postgres else AsyncSqliteSaver
            saver = await stack.enter_async_context(kind.from_conn_string(str(elsewhere.app_store)))
            await saver.setup()
            graph, client = chat(saver), await stack.enter_async_context(aclosing(AsyncDesk(url)))
            for turn in range(TURNS + 1):
                await graph.ainvoke(Command(resume="yes"), config()) if turn else None
                await graph.ainvoke({"log": []}, config())
                await client.report(saver, "t")
            return [each async for each in saver.alist(config())]

    with serving(desk := hand_off(reports=True)) as url:
        assert_has_all(desk, asyncio.run(converse(url)))
