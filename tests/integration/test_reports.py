"""Threads of a saver that the desk cannot read, through the client."""

import asyncio
import json
import sys
from dataclasses import dataclass
from fractions import Fraction
from uuid import uuid4

import anyio
import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, interrupt

from pausedesk.api.callers import MAX_REPORT
from pausedesk.errors import OutOfOrder, Refused
from pausedesk.models.hand_off import Report
from pausedesk_client import AsyncDesk, Desk, DeskError, _rows
from tests.support.acting import ADMIN, listed, pauses, value
from tests.support.calling import Api, refusal
from tests.support.foreign import config, log_of
from tests.support.handing import APPLICATION, client_of, ending, serving, vote
from tests.support.postgres import free_port
from tests.support.shapes import ORDER, asks, chain, notes, review

TWICE = chain(form=lambda state: {"log": [interrupt("first?"), interrupt("second?")]})


@pytest.fixture
def desk(hand_off):
    return hand_off(reports=True)


def started(builder, given=ORDER, thread_id="t", **options):
    graph = builder.compile(InMemorySaver(**options))
    graph.invoke(given, config(thread_id))
    return graph


def report_of(desk, graph, thread_id="t"):
    """What the client would send now."""
    position = desk.feed.report(APPLICATION, Report(thread_id=thread_id)).model_dump()
    [batch] = _rows.batches(list(graph.checkpointer.list(config(thread_id))), position)
    return Report(thread_id=thread_id, after=position["position"], checkpoints=json.loads(json.dumps(batch)))


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_reported_thread_shows_its_node_state_and_history_and_is_followed_to_its_end(desk):
    graph = started(chain(first=notes(AIMessage("Hello")), review=review().compile()))
    with client_of(desk) as client:
        client.report(graph.checkpointer, "t")
        [pause] = pauses(desk, "t")
        assert (pause.path, pause.state["risk"], pause.state["log"][0]["type"]) == (("review", "approve"), 7, "ai")
        decision = vote(desk)
        with client.next_decision(thread_id="t", timeout=60) as taken:
            graph.invoke(taken.command, config())
    stored = sorted(each.checkpoint["id"] for each in graph.checkpointer.list(config()))
    history = Api(desk).get("/history", thread_id="t").json()["items"]
    assert (ending(desk, decision), listed(desk)) == (("applied", None), [])
    assert [item["checkpoint_id"] for item in history] == stored


@pytest.mark.both_databases
def test_a_report_holds_only_what_is_new_can_be_repeated_and_never_undoes_a_newer_one(desk):
    graph = started(TWICE)
    first = report_of(desk, graph)
    assert desk.feed.report(APPLICATION, first) == desk.feed.report(APPLICATION, first)
    assert report_of(desk, graph).checkpoints == []
    graph.invoke(Command(resume="yes"), config())
    second = report_of(desk, graph)
    assert [entry.checkpoint for entry in second.checkpoints] == [None]
    desk.feed.report(APPLICATION, second)
    with pytest.raises(OutOfOrder):
        desk.feed.report(APPLICATION, first)
    assert [pause.value for pause in pauses(desk, "t")] == ["second?"]


def test_an_outcome_that_comes_before_its_rows_waits_for_them(desk):
    graph = started(chain(ask=asks("ok?")))
    desk.feed.report(APPLICATION, report_of(desk, graph))
    decision = vote(desk)
    with client_of(desk) as client:
        with client.next_decision() as taken:
            graph.invoke(taken.command, config())
        assert ending(desk, decision) == ("recorded", None)
        client.report(graph.checkpointer, "t")
    assert ending(desk, decision) == ("applied", None)


def test_a_thread_that_moved_on_unreported_is_reported_before_its_decision_is_taken(desk):
    graph = started(chain(ask=asks("ok?")))
    desk.feed.report(APPLICATION, report_of(desk, graph))
    with client_of(desk, checkpointer=graph.checkpointer) as client:
        decision = vote(desk)
        graph.invoke({"order": "another"}, config())
        with pytest.raises(TimeoutError):
            client.next_decision(timeout=0)
    assert ending(desk, decision) == ("stale", "moved_on")


def test_a_decision_whose_thread_cannot_be_reported_is_not_taken_and_holds_up_no_other(desk):
    lost, kept = started(TWICE), started(TWICE, thread_id="u")
    for graph, thread_id in ((lost, "t"), (kept, "u")):
        desk.feed.report(APPLICATION, report_of(desk, graph, thread_id))
        vote(desk, thread_id=thread_id)
    with client_of(desk, checkpointer=kept.checkpointer) as client:
        with pytest.raises(DeskError, match="has no thread 't'"):
            client.next_decision(thread_id="t")
        with client.next_decision() as decision:
            kept.invoke(decision.command, config(decision.thread_id))
        with pytest.raises(TimeoutError):
            client.next_decision(timeout=0.1)
    assert [item.status for item in desk.feed.page(APPLICATION)] == ["recorded", "applied"]


class Opaque:
    pass


@dataclass
class Parcel:
    share: Fraction
    thing: Opaque


def test_pickled_values_are_readable_and_no_class_reaches_the_desk(desk):
    named = {"lc": 1, "type": "constructor", "id": ["this", "s"], "kwargs": {}}
    log = [Parcel(Fraction(1, 3), Opaque()), named, float("nan"), 2**70, b"\xff", "\0"]
    graph = started(chain(ask=asks("ok?")), {"order": "\0", "log": log}, serde=JsonPlusSerializer(pickle_fallback=True))
    desk.feed.report(APPLICATION, report_of(desk, graph))
    expected = [{"share": "1/3", "thing": "<Opaque>"}, named, "nan", str(2**70), "base64:/w==", "\0"]
    assert (pauses(desk, "t")[0].state["log"], "this" in sys.modules) == (expected, False)


leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(st.characters(codec="utf-8"))
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner), max_leaves=6
)


@settings(max_examples=25)
@given(values)
def test_any_question_gets_the_id_that_it_has_in_a_store_and_is_sent_once(desk, saver, hand_off, question):
    graph = chain(ask=lambda state: interrupt(question)).compile(saver)
    graph.invoke(ORDER, config(thread_id := uuid4().hex))
    desk.feed.report(APPLICATION, report_of(desk, graph, thread_id))
    assert pauses(desk, thread_id)[0].id == pauses(hand_off(), thread_id)[0].id
    assert report_of(desk, graph, thread_id).checkpoints == []


def test_a_long_thread_goes_in_several_reports_and_shows_no_question_in_part(desk, monkeypatch):
    graph, shown = started(chain(first=notes("x" * 300), review=review().compile())), []
    monkeypatch.setattr(_rows, "MAX_BYTES", 2000)
    position = desk.feed.report(APPLICATION, Report(thread_id="t")).model_dump()
    for batch in list(_rows.batches(list(graph.checkpointer.list(config())), position)):
        report = Report(thread_id="t", after=position["position"], checkpoints=batch)
        position = desk.feed.report(APPLICATION, report).model_dump()
        shown.append([tuple(item.path) for item in listed(desk)])
    assert (len(shown) > 2, any(shown[:-1]), shown[-1]) == (True, False, [("review", "approve")])
    monkeypatch.setattr(_rows, "MAX_BYTES", 200)
    with client_of(desk) as client, pytest.raises(DeskError, match="the limit is 200"):
        client.report(started(TWICE, thread_id="u").checkpointer, "u")


@pytest.mark.both_databases
def test_a_bad_report_is_refused_whole(desk):
    api, good = Api(desk), report_of(desk, started(TWICE)).model_dump()
    too_deep = json.loads("[" * 300 + "]" * 300)
    last = good["checkpoints"][-1]
    for bad in ({"writes": [["task", "log", too_deep]]}, {"id": "unknown"}, {"ns": "\0"}, {"checkpoint": {}}):
        assert refusal(api.post("/reports", good | {"checkpoints": [*good["checkpoints"], last | bad]})) == (
            400,
            "bad_input",
        )
    assert refusal(api.send("POST", "/reports", headers={"Content-Length": str(MAX_REPORT + 1)})) == (413, "too_large")
    assert api.post("/reports", {"thread_id": "t"}).json()["known"] == {}


def test_a_report_is_never_written_into_the_applications_own_store(hand_off, make_desk):
    graph = started(TWICE)
    for other, why in ((hand_off(), "reads the store in `checkpoints`"), (make_desk(), "resumes threads itself")):
        with pytest.raises(Refused, match=why):
            other.feed.report(APPLICATION, report_of(other, graph))


def losing_each_first_reply(app):
    """The desk does what it was asked, and the caller hears only a proxy's error."""
    seen = set()

    async def lossy(scope, receive, send):
        if scope["path"] in seen:
            return await app(scope, receive, send)
        seen.add(scope["path"])
        await app(scope, receive, lambda message: asyncio.sleep(0))
        await send({"type": "http.response.start", "status": 502})
        return await send({"type": "http.response.body"})

    return lossy


def test_the_client_repeats_each_call_whose_reply_was_lost_and_sends_the_blocks_error(desk):
    graph = started(chain(ask=asks("ok?"), fail=lambda state: 1 / 0))
    with client_of(desk, losing_each_first_reply) as client:
        client.report(graph.checkpointer, "t")
        decision = vote(desk, value(0))
        with pytest.raises(ZeroDivisionError), client.next_decision(timeout=60) as taken:
            graph.invoke(taken.command, config())
    ended = desk.results.latest(ADMIN, decision.pause_id)
    assert (ended.status, ended.detail, log_of(graph)) == (
        "applied",
        "ZeroDivisionError: division by zero",
        [["ok?", 0]],
    )


def test_the_client_says_what_is_wrong(desk):
    nowhere = Desk(f"http://127.0.0.1:{free_port()}", patience=0)
    with pytest.raises(DeskError, match="cannot be reached"):
        nowhere.report(InMemorySaver(), "t")
    with pytest.raises(TimeoutError, match="cannot be reached"):
        nowhere.next_decision(timeout=0)
    with serving(desk) as url:
        with pytest.raises(DeskError, match="has no thread"):
            Desk(url).report(InMemorySaver(), "t")
        with pytest.raises(DeskError, match="token is unknown"):
            Desk(url, "wrong").next_decision()
        with pytest.raises(DeskError, match="not as a Pausedesk does"):
            Desk(f"{url}/elsewhere").next_decision()


def test_held_calls_tie_up_no_thread_and_each_wakes_for_its_own_decision(desk, hand_off):
    graph = started(chain(ask=asks("ok?")))
    # Another desk on the same database stands for another process, whose commits this server does not hear.
    elsewhere = hand_off(reports=True)

    async def scene(url):
        client, http = AsyncDesk(url), httpx.AsyncClient(base_url=url, limits=httpx.Limits(), timeout=60)
        # These are more than the server has threads.
        others = [asyncio.create_task(http.get(f"/api/v1/decisions?thread_id=other-{n}&wait=30")) for n in range(60)]
        await client.report(graph.checkpointer, "t")
        asyncio.get_running_loop().call_later(0.3, vote, elsewhere)
        async with client.next_decision(thread_id="t") as decision:
            await graph.ainvoke(decision.command, config())
        still_held = [other.cancel() for other in others]
        await client.aclose()
        return still_held

    with serving(desk) as url:
        assert asyncio.run(scene(url)) == [True] * 60
    assert [item.status for item in desk.feed.page(APPLICATION)] == ["applied"]


def test_a_cancelled_block_still_sends_its_outcome(desk):
    desk.feed.report(APPLICATION, report_of(desk, started(TWICE)))
    decision = vote(desk)

    async def scene(url):
        client = AsyncDesk(url)
        with anyio.CancelScope() as scope:
            async with client.next_decision() as taken:
                assert taken.verdict == "approve"
                scope.cancel()
                await asyncio.sleep(60)
        await client.aclose()

    with serving(desk) as url:
        asyncio.run(scene(url))
    assert ending(desk, decision) == ("failed", "error")


def test_a_wait_that_is_cancelled_during_its_take_does_not_strand_the_decision(desk):
    desk.feed.report(APPLICATION, report_of(desk, started(TWICE)))
    decision, cancel = vote(desk), []

    def cancelling_at_the_take(app):
        async def call(scope, receive, send):
            if scope["path"].endswith("/take"):
                cancel.pop()()
                await asyncio.sleep(0.1)
            await app(scope, receive, send)

        return call

    async def scene(url):
        client, loop = AsyncDesk(url), asyncio.get_running_loop()
        waiting = asyncio.create_task(client.next_decision().__aenter__())
        cancel.append(lambda: loop.call_soon_threadsafe(waiting.cancel))
        await asyncio.gather(waiting, return_exceptions=True)
        await client.aclose()

    with serving(desk, cancelling_at_the_take) as url:
        asyncio.run(scene(url))
    assert [item.status for item in desk.feed.page(ADMIN)] == ["recorded"]
    assert "tried again" in desk.results.latest(ADMIN, decision.pause_id).detail
