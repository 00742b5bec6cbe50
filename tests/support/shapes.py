"""Small LangGraph graphs in the shapes people really pause for a human.

Each case is a ``build(checkpointer) -> compiled graph`` function, its input,
and a script of steps. A step says what to do to the thread and what is true
afterwards. That truth is model-labelled from the graph's code; it is not
read back from LangGraph. No model, network or key is needed.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

# --------------------------------------------------------------------------
# Describing a case


@dataclass(frozen=True)
class At:
    """Where a thread stands: node names from the root down, joined by '/'."""

    path: str
    value: Any = None  # the interrupt's value; ... means "not compared"
    state: dict = field(default_factory=dict)  # part of what that node was given


@dataclass(frozen=True)
class Step:
    """``do(run)`` acts on the thread; the other fields hold afterwards.

    ``run`` is a `Run` of `test_shapes.py`: the application itself, or the desk.
    """

    do: Callable[[Any], Any]
    status: str  # waiting | stopped (no question, work left) | failed | done
    at: tuple[At, ...] = ()


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable[[Any], Any]
    input: Any
    steps: tuple[Step, ...]
    is_async: bool = False
    serde: Any = None


CASES: dict[str, Case] = {}


def case(input, *steps, **options):
    def register(build):
        CASES[build.__name__] = Case(build.__name__, build, input, steps, **options)
        return build

    return register


def waiting(do, *at):
    return Step(do, "waiting", at)


def stopped(do, *at):
    return Step(do, "stopped", at)


def failed(do, *at):
    return Step(do, "failed", at)


def done(do):
    return Step(do, "done")


def start(**kwargs):
    return lambda run: run.invoke(run.input, **kwargs)


def answer(reply="yes", *, to=..., **kwargs):
    """Resume by interrupt id: the one whose value is ``to``, else the first."""
    return lambda run: run.answer(reply, to, **kwargs)


def answer_bare(reply="yes"):
    return lambda run: run.invoke(Command(resume=reply))


def carry_on():
    return lambda run: run.carry_on()


# --------------------------------------------------------------------------
# Parts the graphs share


class State(TypedDict, total=False):
    order: str
    log: Annotated[list, operator.add]


class ReviewState(State, total=False):
    risk: int  # private to the subgraph


ORDER = {"order": "A-17"}
LOCAL = {"order": "A-17", "risk": 7}


def asks(question):
    return lambda state: {"log": [(question, interrupt(question))]}


def notes(text):
    return lambda state: {"log": [text]}


def chain(schema=State, /, **nodes):
    builder, previous = StateGraph(schema), START
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(previous, name)
        previous = name
    return builder


def side_by_side(schema=State, /, **nodes):
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


def review(question="ship?", **after):
    return chain(ReviewState, score=lambda s: {"risk": 7}, approve=asks(question), **after)


def calls(*names):
    requests = [{"name": n, "args": {}, "id": f"call-{n}"} for n in names]
    return AIMessage("", tool_calls=requests)


def model_calling(*names):
    return lambda state: {"messages": [calls(*names)]}


def fails_once():
    errors = [ConnectionError("payment service is down")]

    def maybe_fail():
        if errors:
            raise errors.pop()

    return maybe_fail


# --------------------------------------------------------------------------
# One question


@case(ORDER, waiting(start(), At("approve", "ship?", LOCAL)), done(answer(False)))
def root_interrupt(checkpointer):
    return review().compile(checkpointer)


@case(ORDER, waiting(start(), At("review/approve", "ship?", LOCAL)), done(answer()))
def subgraph_node(checkpointer):
    return chain(review=review().compile(), ship=notes("sent")).compile(checkpointer)


@case(
    ORDER,
    waiting(start(), At("each/approve", "ship?", {"order": "first"})),
    waiting(answer(), At("each/approve", "ship?", {"order": "second"})),
    done(answer()),
)
def subgraph_called_twice(checkpointer):
    child = review().compile()

    def each(state):
        return {"log": [child.invoke({"order": o})["log"] for o in ("first", "second")]}

    return chain(each=each).compile(checkpointer)


@case({"messages": []}, waiting(start(), At("tools/approve", "ship?", LOCAL)), done(answer()))
def subgraph_in_tool(checkpointer):
    child = review().compile()

    @tool
    def ship() -> str:
        """Ship the order once it is reviewed."""
        return str(child.invoke(ORDER)["log"])

    return chain(MessagesState, model=model_calling("ship"), tools=ToolNode([ship])).compile(checkpointer)


# --------------------------------------------------------------------------
# Subgraph persistence modes


@case(
    ORDER,
    waiting(start(), At("review/approve", "ship?", LOCAL)),
    done(answer()),
    waiting(start(), At("review/approve", "ship?", LOCAL)),
    done(answer()),
)
def checkpointer_true(checkpointer):
    return chain(review=review().compile(checkpointer=True)).compile(checkpointer)


@case(
    ORDER,
    waiting(start(), At("review/approve", "ship?", LOCAL)),
    waiting(answer(), At("review/approve", "ship?", LOCAL)),  # the id never matches
    done(answer_bare()),
)
def checkpointer_false(checkpointer):
    return chain(review=review().compile(checkpointer=False)).compile(checkpointer)


@case(ORDER, waiting(start(), At("review/approve", "ship?", LOCAL)), done(answer()))
def own_checkpointer(checkpointer):
    return chain(review=review().compile(InMemorySaver())).compile(checkpointer)


# --------------------------------------------------------------------------
# Several questions


@case(
    ORDER,
    waiting(start(), At("legal", "legal?", ORDER), At("finance", "finance?", ORDER)),
    waiting(answer(to="legal?"), At("finance", "finance?", {"log": []})),
    done(answer()),
)
def parallel_nodes(checkpointer):
    return side_by_side(legal=asks("legal?"), finance=asks("finance?")).compile(checkpointer)


def fan_out(node):
    builder = StateGraph(State).add_node("item", node)
    return builder.add_conditional_edges(START, lambda s: [Send("item", {"order": o}) for o in "xy"])


@case(
    ORDER,
    waiting(start(), At("item", "x?", {"order": "x"}), At("item", "y?", {"order": "y"})),
    waiting(answer(to="x?"), At("item", "y?", {"order": "y"})),
    done(answer()),
)
def send_fan_out(checkpointer):
    return fan_out(lambda s: {"log": [interrupt(s["order"] + "?")]}).compile(checkpointer)


@case(
    ORDER,
    waiting(start(), At("form", "name?")),
    waiting(answer("reviewer-1"), At("form", "age?")),
    waiting(answer(0), At("form", "note?")),
    done(answer(None)),
)
def questions_in_one_node(checkpointer):
    def form(state):
        return {"log": [interrupt(q) for q in ("name?", "age?", "note?")]}

    return chain(form=form).compile(checkpointer)


@case(
    {"messages": []},
    waiting(start(), At("tools", ...)),  # two tools ask; one question is kept
    waiting(answer(), At("tools", ...)),
    done(answer()),
)
def parallel_tools_one_node(checkpointer):
    @tool
    def refund() -> str:
        """Refund the order."""
        return interrupt("refund?")

    @tool
    def delete() -> str:
        """Delete the account."""
        return interrupt("delete?")

    return chain(MessagesState, model=model_calling("refund", "delete"), tools=ToolNode([refund, delete])).compile(
        checkpointer
    )


@case(
    {"messages": [("user", "refund me")]},
    waiting(start(), At("HumanInTheLoopMiddleware.after_model", ...)),
    done(answer({"decisions": [{"type": "approve"}]})),
)
def agent_middleware(checkpointer):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **kwargs):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            reply = AIMessage("done") if isinstance(messages[-1], ToolMessage) else calls("refund")
            return ChatResult(generations=[ChatGeneration(message=reply)])

    @tool
    def refund() -> str:
        """Refund the order."""
        return "refunded"

    gate = HumanInTheLoopMiddleware({"refund": True})
    return create_agent(Scripted(), [refund], middleware=[gate], checkpointer=checkpointer)


# --------------------------------------------------------------------------
# Static breakpoints


@case(ORDER, stopped(start(), At("ship", None, ORDER)), done(carry_on()))
def interrupt_before(checkpointer):
    return chain(pack=notes("packed"), ship=notes("sent")).compile(checkpointer, interrupt_before=["ship"])


@case(ORDER, stopped(start(), At("ship", None, ORDER)), done(carry_on()))
def interrupt_after(checkpointer):
    return chain(pack=notes("packed"), ship=notes("sent")).compile(checkpointer, interrupt_after=["pack"])


@case(
    ORDER,
    waiting(start(), At("review/approve", "ship?", LOCAL)),
    stopped(answer(), At("review/ship", None, LOCAL)),  # the root keeps the old question
    done(carry_on()),
)
def breakpoint_after_question(checkpointer):
    child = review(ship=notes("sent")).compile(interrupt_before=["ship"])
    return chain(review=child).compile(checkpointer)


# --------------------------------------------------------------------------
# Functional API


@case(
    ORDER,
    waiting(start(), At("flow/sign", "sign A-17?")),
    waiting(answer(), At("flow", "send?", ORDER)),
    done(answer()),
)
def functional_api(checkpointer):
    @task
    def sign(order):
        return interrupt(f"sign {order}?")

    @entrypoint(checkpointer=checkpointer)
    def flow(request):
        return [sign(request["order"]).result(), interrupt("send?")]

    return flow


# --------------------------------------------------------------------------
# Rows that outlive their question


@case(
    ORDER,
    waiting(start(), At("triage/approve", "escalate?")),
    waiting(answer(), At("manager", "confirm?")),
    done(answer()),
)
def command_parent(checkpointer):
    def approve(state):
        return Command(graph=Command.PARENT, goto="manager", update={"log": [interrupt("escalate?")]})

    builder = chain(triage=chain(approve=approve).compile())
    return builder.add_node("manager", asks("confirm?")).compile(checkpointer)


def rewind(run):
    before = next(s for s in run.graph.get_state_history(run.config) if s.next == ("review",))
    run.invoke(None, before.config)


@case(
    ORDER,
    waiting(start(), At("review/approve", "ship?", LOCAL)),
    waiting(rewind, At("review/approve", "ship?", LOCAL)),  # the first branch is left asking
    done(answer()),
    waiting(rewind, At("review/approve", "ship?", LOCAL)),
    done(answer("no")),
)
def time_travel(checkpointer):
    return chain(review=review().compile()).compile(checkpointer)


def edit_order(run):
    run.graph.update_state(run.config, {"order": "B-2"})


@case(
    ORDER,
    waiting(start(), At("review/approve", "ship?", LOCAL)),
    stopped(edit_order, At("review", None, {"order": "B-2"})),  # the question is dropped
    waiting(carry_on(), At("review/approve", "ship?", {"order": "B-2"})),
    done(answer()),
)
def update_state_while_paused(checkpointer):
    return chain(pack=notes("packed"), review=review().compile()).compile(checkpointer)


@case(
    ORDER,
    waiting(start(), At("pay", "pay?")),
    failed(answer(), At("pay")),  # the answer is saved and cannot be changed
    done(carry_on()),
)
def crash_after_answer(checkpointer):
    charge = fails_once()

    def pay(state):
        reply = interrupt("pay?")
        charge()
        return {"log": [reply]}

    return chain(pay=pay).compile(checkpointer)


@case(
    ORDER,
    failed(start(), At("pay")),
    waiting(carry_on(), At("pay", "pay?")),  # the old error row stays
    done(answer()),
)
def crash_then_question(checkpointer):
    quote = fails_once()

    def pay(state):
        quote()
        return {"log": [interrupt("pay?")]}

    return chain(pay=pay).compile(checkpointer)


# --------------------------------------------------------------------------
# Runtimes and encodings


@case(ORDER, waiting(start(), At("review/approve", "ship?", ORDER)), done(answer()), is_async=True)
def async_only(checkpointer):
    async def approve(state):
        return {"log": [interrupt("ship?")]}

    return chain(review=chain(approve=approve).compile()).compile(checkpointer)


@dataclass
class Line:
    sku: str
    quantity: int


class Invoice(BaseModel):
    lines: list[Line] = []
    currency: str = "EUR"  # a default, so never written to a channel


@case(
    {"lines": [Line("bolt", 3)]},
    waiting(start(), At("approve", {"sku": "bolt", "quantity": 3}, {"lines": [{"sku": "bolt", "quantity": 3}]})),
    done(answer()),
)
def typed_state(checkpointer):
    def approve(state: Invoice):
        interrupt(state.lines[0])

    return chain(Invoice, approve=approve).compile(checkpointer)


class Verdict(BaseModel):
    approved: bool


@case(
    ORDER,
    waiting(start(), At("approve", "ship?")),
    waiting(answer({"approved": "perhaps"}), At("approve", "ship?")),  # raises ValidationError
    done(answer({"approved": True})),
)
def response_schema(checkpointer):
    def approve(state):
        return {"log": [interrupt("ship?", response_schema=Verdict).approved]}

    return chain(approve=approve).compile(checkpointer)


AES_KEY = "sixteen byte key"


@case(
    ORDER,
    waiting(start(durability="exit"), At("review/approve", "ship?", LOCAL)),
    done(answer(durability="exit")),
    serde=EncryptedSerializer.from_pycryptodome_aes(key=AES_KEY.encode()),
)
def encrypted_exit_durability(checkpointer):
    return chain(review=review().compile()).compile(checkpointer)


def extend(current, batches):
    return [*current, *(item for batch in batches for item in batch)]


@case(ORDER, waiting(start(), At("review/approve", "ship?", {"trail": ["a", "b"]})), done(answer()))
def delta_channel(checkpointer):
    from langgraph.channels.delta import DeltaChannel

    class Trail(State, total=False):
        trail: Annotated[list, DeltaChannel(extend)]

    child = chain(Trail, a=lambda s: {"trail": ["a"]}, b=lambda s: {"trail": ["b"]}, approve=asks("ship?"))
    return chain(review=child.compile()).compile(checkpointer)


# --------------------------------------------------------------------------
# Scheduling that the rows spell differently


@case(
    ORDER,
    waiting(start(), At("legal", "legal?")),
    waiting(answer(), At("sign", "sign?")),
    done(answer()),
)
def join_and_defer(checkpointer):
    builder = side_by_side(legal=asks("legal?"), finance=notes("fine"))
    builder.add_node("sign", asks("sign?"), defer=True).add_edge(["legal", "finance"], "sign")
    return builder.compile(checkpointer)


@case(ORDER, waiting(start(), At("sign/approve", "ship?", LOCAL)), done(answer()))
def join_that_never_fires(checkpointer):
    builder = chain(pack=notes("packed"), sign=review().compile())
    builder.add_node("a", notes("a")).add_node("b", notes("b")).add_edge(["a", "b"], "sign")
    return builder.compile(checkpointer)


@case(
    ORDER,
    waiting(start(), At("item/approve", "x", {"order": "x"}), At("item/approve", "y", {"order": "y"})),
    waiting(answer(to="x"), At("item/approve", "y", {"order": "y"})),
    done(answer()),
)
def send_to_subgraphs(checkpointer):
    child = chain(approve=lambda state: {"log": [interrupt(state["order"])]}).compile()
    return fan_out(lambda state: {"log": child.invoke(state)["log"]}).compile(checkpointer)


@case(ORDER, waiting(start(), At("outer/middle/inner/approve", "ship?", LOCAL)), done(answer()))
def kept_state_between_plain_subgraphs(checkpointer):
    middle = chain(inner=review().compile()).compile(checkpointer=True)
    return chain(outer=chain(middle=middle).compile()).compile(checkpointer)


@case(
    ORDER,
    waiting(start(), At("both", "first?")),
    waiting(answer(), At("both/approve", "ship?", LOCAL)),
    waiting(answer(), At("both", "last?")),
    done(answer()),
)
def questions_around_a_subgraph(checkpointer):
    child = review().compile()

    def both(state):
        return {"log": [interrupt("first?"), child.invoke(ORDER)["log"], interrupt("last?")]}

    return chain(both=both).compile(checkpointer)


@case(ORDER, waiting(start(), At("flow/check/approve", "ship?", LOCAL)), done(answer()))
def subgraph_in_task(checkpointer):
    child = review().compile()

    @task
    def check(request):
        return child.invoke(request)

    @entrypoint(checkpointer=checkpointer)
    def flow(request):
        return check(request).result()

    return flow


@case(ORDER, waiting(start(), At("approve", "ship?")), done(answer()))
def stateless_subgraph_after_question(checkpointer):
    return chain(approve=asks("ship?"), ship=chain(a=notes("sent")).compile(checkpointer=False)).compile(checkpointer)


@case(ORDER, waiting(start(), At("approve", "ship?")), done(answer()), is_async=True)
def async_stateless_subgraph(checkpointer):
    async def send(state):
        return {"log": ["sent"]}

    return chain(approve=asks("ship?"), ship=chain(send=send).compile(checkpointer=False)).compile(checkpointer)


@case(ORDER, waiting(start(), At("make/approve", "ship?", LOCAL)), done(answer()))
def subgraph_built_in_node(checkpointer):
    return chain(make=lambda state: review().compile().invoke(state)).compile(checkpointer)


@case(
    ORDER,
    waiting(start(), At("review/pay", "pay?")),
    failed(answer(), At("review/pay")),
    done(carry_on()),
)
def crash_in_subgraph(checkpointer):
    return chain(review=crash_after_answer(None)).compile(checkpointer)
