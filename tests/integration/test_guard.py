"""The table of mishaps, on an attached graph and through the hand-off. tests/compat has the servers and versions."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from pausedesk.graphs.attached import Attached
from pausedesk_client import AsyncDesk, Desk, Refused
from tests.support.foreign import config
from tests.support.handing import APPLICATION, serving
from tests.support.mishaps import MISHAPS, acts_of
from tests.support.playing import check, play


@pytest.fixture(params=MISHAPS)
def mishap(request, tmp_path, monkeypatch):
    monkeypatch.setenv("EFFECTS", str(tmp_path))
    return MISHAPS[request.param]


class InThisProcess:
    thread_id = "t"

    def __init__(self, mishap, saver, desk=None):
        self.mishap, self.saver, self.desk = mishap, saver, desk
        self.deploy(False)
        self.graph.invoke(mishap.given, config())

    def deploy(self, changed):
        self.graph = self.mishap.build(changed)
        self.graph.checkpointer = self.saver

    def change(self):
        self.deploy(True)

    def acts(self):
        return acts_of("t")


@pytest.mark.parametrize("asynchronous", [False, True])
def test_attached(mishap, saver, make_desk, asynchronous):
    class Way(InThisProcess):
        def deploy(self, changed):
            super().deploy(changed)
            self.desk = make_desk([Attached(name="app", graph=self.graph, configurable={}, asynchronous=asynchronous)])

        def carry_out(self):
            self.desk.applier.apply("t")

    check(mishap, Way(mishap, saver))


def test_handed_off_from_a_store_to_another_thread(mishap, saver, hand_off):
    class Way(InThisProcess):
        def carry_out(self):
            with suppress(Refused), client.next_decision(timeout=0) as decision, ThreadPoolExecutor(1) as pool:
                pool.submit(self.graph.invoke, decision.command, config()).result()

    with serving(desk := hand_off()) as url:
        client = Desk(url)
        check(mishap, Way(mishap, saver, desk))
        client.close()


def test_handed_off_from_reports_as_a_stream_that_saves_only_at_its_end(mishap, hand_off):
    class Way(InThisProcess):
        def carry_out(self):
            asyncio.run(self.stream())

        async def stream(self):
            client = AsyncDesk(url, checkpointer=self.saver)
            with suppress(Refused):
                async with client.next_decision(timeout=0) as decision:
                    async for chunk in self.graph.astream(decision.command, config(), durability=durability):
                        # Leaving at a neighbour's question would cancel the node that has the answer.
                        if "__interrupt__" in chunk and mishap is not MISHAPS["four_side_by_side"]:
                            break
            await client.aclose()

    # With "exit", LangGraph saves nothing of a subgraph that has finished, and so would ask its question once more.
    durability = "async" if mishap.build.__name__.endswith("a_review") else "exit"
    with serving(desk := hand_off(reports=True)) as url:
        way, client = Way(mishap, InMemorySaver(), desk), Desk(url)
        client.report(way.saver, "t")
        client.close()
        check(mishap, way)


def test_with_the_guard_off(mishap, saver, hand_off):
    """So the table can fail, and the guard changes nothing where all is well."""

    class Way(InThisProcess):
        def carry_out(self):
            [item] = self.desk.feed.page(APPLICATION, status="ready")
            handed = self.desk.feed.take(APPLICATION, item.id)
            self.graph.invoke(Command(resume={handed.interrupt_id: handed.answer}), config())
            self.desk.feed.outcome(APPLICATION, item.id, handed.receipt, None)

    endings = play(mishap, way := Way(mishap, saver, hand_off()))
    assert way.acts() == (mishap.acts if mishap.plain is None else mishap.plain)
    assert mishap.plain is None or (endings, way.acts()) != (mishap.endings, mishap.acts)
