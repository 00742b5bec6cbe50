"""Someone's application, for a desk that loads it through its settings. What it does is noted in the file `did`."""

import ctypes
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.store.sqlite import SqliteStore
from langgraph.types import interrupt


class State(TypedDict, total=False):
    order: str
    result: object


@dataclass
class Limits:
    limit: int


def do(what):
    with Path("did").open("a") as file:
        print(what, file=file)


def did():
    return Path("did").read_text().splitlines() if Path("did").exists() else []


def settings(place, name, **more):
    """Write a `pausedesk.toml` that loads the graph of this name as "app".

    A text that opens with ":" is a target here.
    """
    lines = [
        f"{key} = {str(value).lower() if isinstance(value, bool) else value if key == 'context' else repr(value)}"
        for key, value in ({"target": f":{name}"} | more).items()
    ]
    text = "\n".join(["[graphs.app]", *lines]).replace("':", f"'{__file__}:")
    (place.folder / "pausedesk.toml").write_text(text)


def single(node, **options):
    return StateGraph(State, **options).add_node("act", node).add_edge(START, "act")


def wiper(config: RunnableConfig):
    target = config["configurable"].get("target", "production")

    def wipe(state):
        if interrupt(f"Wipe {target}?"):
            do(f"wiped {target}")

    return single(wipe)


def _pay_within(state, runtime: Runtime[Limits]):
    if runtime.context.limit >= 500 or interrupt("Pay 500?"):
        do(f"paid over {runtime.context.limit}")


def _pay_by_default(state, runtime: Runtime):
    if (runtime.context or {}).get("limit", 1000) >= 500 or interrupt("Pay 500?"):
        do("paid")


def _remember(state, store: BaseStore):
    if interrupt("Remember?"):
        do("remembered")
        store.put(("orders",), state["order"], {"paid": True})


def _split(state):
    if not interrupt("Split?"):
        return {}
    do("split")
    return {"result": Fraction(1, 3) if state["order"] == "fraction" else lambda: None}


def _misbehave(state):
    """The order says what happens once it is approved."""
    interrupt(f"{state['order']}?")
    do(f"began {state['order']} {os.getpid()}")
    match state["order"]:
        case "exit":
            os._exit(7)
        case "vanish":
            os._exit(0)
        case "linger":
            # The copy keeps the thread's lock for a moment, as a busy PostgreSQL does after its client has died.
            if not ctypes.PyDLL(None).fork():
                ctypes.PyDLL(None).usleep(700_000)
            os._exit(7)
        case "segfault":
            ctypes.string_at(0)
        case "interrupt":
            raise KeyboardInterrupt
        case "quit":
            raise SystemExit(3)
        case "hang":
            while not Path("go-on").exists():
                time.sleep(0.05)
    return {"result": "done"}


async def _misbehave_async(state):
    return _misbehave(state)


limited, lenient = single(_pay_within, context_schema=Limits), single(_pay_by_default)
remembering, splitting = single(_remember), single(_split)
misbehaving, misbehaving_async = single(_misbehave), single(_misbehave_async)
pickling = JsonPlusSerializer(pickle_fallback=True)


@contextmanager
def memory():
    with SqliteStore.from_conn_string("memory.sqlite") as store:
        store.setup()
        yield store


async def prepare(thread_id, keys, state):
    do(f"prepared {thread_id} {keys['user_id']} {state['order']}")
    return {"context": Limits(100)}


def broken(thread_id, keys, state):
    raise ConnectionError("the user service is down")
