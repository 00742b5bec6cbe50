"""What an attached graph needs and no row shows: the rest of its config, and an event loop."""

import asyncio

import pytest
from langchain.agents import middleware
from langchain_core.runnables import ConfigurableField, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.config import get_config
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt

from pausedesk.errors import Refused
from pausedesk.graphs.attached import Attached
from tests.support import mishaps
from tests.support.acting import ADMIN, DEVELOPER, decide, listed, pauses
from tests.support.features import CHAT, Scripted, agent, gate
from tests.support.foreign import config, log_of
from tests.support.shapes import ORDER, asks, chain, notes


def search(state, config):
    return {"log": [interrupt("Search?"), config["configurable"].get("only", "everywhere")]}


def test_a_graph_that_reads_its_config_is_read_only_until_a_setting_says_what_it_gets(saver, make_desk):
    graph = chain(search=search).compile(saver)
    graph.invoke(ORDER, config(only=["intranet"]))
    desk = make_desk([Attached(name="app", graph=graph)])
    with pytest.raises(Refused, match=r"reads its config, in search.*graphs\.app\.configurable"):
        decide(desk, listed(desk)[0].id)
    assert any("graphs.app.configurable" in each.fix for each in desk.doctor.check(ADMIN).findings)

    desk.applier.apply(launched := desk.launcher.launch(DEVELOPER, "app", ORDER).thread_id)
    assert decide(desk, pauses(desk, launched)[0].id).status == "applied"

    desk = make_desk([Attached(name="app", graph=graph, configurable={"only": ["intranet"]})])
    decide(desk, listed(desk)[0].id)
    assert log_of(graph) == [True, ["intranet"]]


def allowed():
    return get_config().get("metadata")


class Searcher:
    def __call__(self, state, config: RunnableConfig):
        return Settings.of(config)


class Settings:
    of = staticmethod(dict)


class SearchTool(BaseTool):
    name: str = "search"
    description: str = "Search."

    def _run(self, run_config: RunnableConfig):
        return str(run_config)


@tool
def by_runtime(runtime: ToolRuntime) -> str:
    """Search."""
    return str(runtime.config)


@middleware.wrap_tool_call
def by_middleware(request, handler):
    return handler(request) if allowed() else None


AGENTS = {"search": chain(search=search).compile()}
MODEL = Scripted().configurable_fields(text=ConfigurableField(id="text"))


@pytest.mark.parametrize(
    ("build", "reads"),
    [
        (lambda: chain(a=lambda state: allowed()).compile(), True),
        (lambda: chain(a=lambda state: mishaps.act("sent")).compile(), True),
        (lambda: chain(a=Searcher()).compile(), True),
        (lambda: chain(a=chain(b=search).compile()).compile(), True),
        (lambda: chain(a=lambda state: AGENTS[state["order"]].invoke(state)).compile(), True),
        (lambda: chain(a=lambda state: MODEL.invoke("Hello")).compile(), True),
        (lambda: chain(a=notes("a")).add_conditional_edges("a", lambda state, config: config["tags"]).compile(), True),
        (lambda: agent([], None, tools=[SearchTool()]), True),
        (lambda: agent([], None, tools=[by_runtime]), True),
        (lambda: agent([], None, by_middleware), True),
        (lambda: agent([], None, gate(), middleware.ToolRetryMiddleware()), False),
        (lambda: chain(a=lambda state, config: {"log": []}, b=asks("ok?")).compile(), False),
    ],
)
def test_a_config_is_seen_to_be_read_wherever_the_applications_own_code_does(build, reads):
    assert bool(Attached(name="app", graph=build()).missing_config) is reads


class Recipients:
    @classmethod
    def load(cls):
        return get_config()["configurable"].get("to", ["everyone"])


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_run_is_stopped_where_it_reads_its_config_unseen(saver, make_desk, asynchronous):
    graph = chain(mail=lambda state: {"log": [Recipients.load(), interrupt("Send?")]}).compile(saver)
    graph.invoke(ORDER, config(to=["reviewer-1"]))
    desk = make_desk([Attached(name="app", graph=graph, asynchronous=asynchronous)])
    decision = decide(desk, listed(desk)[0].id)
    assert (decision.cause, decision.may_have_acted, log_of(graph)) == ("missing_config", False, [])
    with pytest.raises(Refused, match=r"graphs\.app\.configurable"):
        decide(desk, decision.pause_id)
    decide(make_desk([Attached(name="app", graph=graph, configurable={"to": ["reviewer-1"]})]), decision.pause_id)
    assert log_of(graph) == [["reviewer-1"], True]


class AsyncPay(BaseTool):
    name: str = "pay"
    description: str = "Send money."
    did: object

    def _run(self, amount: int):
        raise NotImplementedError

    async def _arun(self, amount: int):
        self.did.append(f"paid {amount}")
        return "sent"


@pytest.mark.parametrize("kind", ["function", "class", "node"])
def test_a_sub_agent_that_a_tool_picks_runs_though_it_needs_an_event_loop(place, make_desk, kind):
    from tests.integration.test_features import FEATURES, serving

    did = []

    async def pay(amount: int) -> str:
        """Send money."""
        did.append(f"paid {amount}")
        return "sent"

    async def approve_and_pay(state):
        return interrupt("Pay?") and await pay(500) and None

    clerk = agent(did, None, gate(), tools=[tool(pay) if kind == "function" else AsyncPay(did=did)])
    clerks = {"clerk": chain(pay=approve_and_pay).compile() if kind == "node" else clerk}

    async def delegate_async(name: str) -> str:
        return str(await clerks[name].ainvoke(CHAT))

    def delegate(name: str) -> str:
        """Hand the job to another agent."""
        return str(clerks[name].invoke(CHAT))

    tools = [StructuredTool.from_function(delegate, delegate_async)]
    with place.app_saver() as saver:
        graph = agent(did, serving(FEATURES["timeout"], saver), calls=[("delegate", {"name": "clerk"})], tools=tools)
        asyncio.run(graph.ainvoke(CHAT, config()))
        desk = make_desk([Attached(name="app", graph=graph)])
        decision = decide(desk, listed(desk)[0].id)
    assert (decision.status, decision.cause, did) == ("applied", None, ["paid 500"])
