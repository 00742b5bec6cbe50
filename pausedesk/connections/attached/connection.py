"""The connection that runs loaded graphs itself, on their checkpoint store."""

import traceback
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any, cast
from uuid import uuid4

from anyio.from_thread import start_blocking_portal

from pausedesk.applying.applier import Applier
from pausedesk.connections.attached.child import tell
from pausedesk.connections.attached.in_runners import InRunners
from pausedesk.connections.attached.runners import abandon
from pausedesk.connections.feed import Feed
from pausedesk.connections.graphs import load_registry
from pausedesk.connections.interface import Connection, Opening, Parts
from pausedesk.connections.stores import open_store
from pausedesk.errors import BadInput, Unavailable
from pausedesk.graphs.attached import carried_over
from pausedesk.graphs.driver import CONTINUED_FROM, Driver
from pausedesk.graphs.preparing import prepare, serializer_of
from pausedesk.graphs.registry import Registry
from pausedesk.guard.orders import Evidence, Fault, Order
from pausedesk.guard.watch import Guard, Stop
from pausedesk.models.decisions import Launch
from pausedesk.models.runs import Cause, Failure, OnStep, Resumption, Run
from pausedesk.models.threads import (
    BEGUN_ELSEWHERE_KEY,
    GRAPH_KEY,
    OWNER_KEY,
    RERUN_KEY,
    TEAM_KEY,
    Pause,
    Thread,
    is_begun_by_desk,
)
from pausedesk.store.checkpoints.backend import StoreBackend
from pausedesk.store.checkpoints.copying import copy_line, line_to
from pausedesk.store.checkpoints.locks import locks_for
from pausedesk.store.checkpoints.marks import in_the_store
from pausedesk.store.checkpoints.own import OwnCheckpoints
from pausedesk.store.checkpoints.pauses import status_of
from pausedesk.store.checkpoints.savers import DeskSaver
from pausedesk.store.checkpoints.tasks import state_of


class AttachedConnection(Connection):
    no_reruns = None

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        portal = opening.stack.enter_context(start_blocking_portal())
        # Graphs load before the store opens, because langgraph.json can name the file that holds its key.
        self.registry = load_registry(opening, portal, to_run=True)
        store = opening.stack.enter_context(closing(open_store(self.settings)))
        self.backend, self.mark = StoreBackend(store), in_the_store(store)
        self.engines = [store.engine] * store.is_postgres
        self.locks = opening.stack.enter_context(closing(locks_for(store, abandon if opening.in_runner else None)))
        self.own = OwnCheckpoints(store, self.locks, self.settings) if self.settings.owns_store else None
        self.driver = Driver(portal)

    def carry(self, parts: Parts) -> tuple[Applier, Feed]:
        """With no pool, graphs run in this process and have no time limit. A runner says what it has begun."""
        steps, feed = self.steps(self, parts), Feed(parts.access, self.tables)
        if self.opening.pool:
            return InRunners(steps, self.opening.pool, self.settings), feed
        steps = replace(steps, on_begun=tell) if self.opening.in_runner else steps
        return Applier(self.tables.launches, lambda: self.graphs, steps.step, self.driver.drain), feed

    @property
    def graphs(self) -> Collection[str]:
        return list(self.registry.graphs)

    def examine(self, thread: Thread) -> None:
        thread.graph, obstacle = self.registry.owner(thread)
        if thread.pauses:
            attached = self.registry.graphs.get(thread.graph or "")
            obstacle = obstacle or (attached.missing_for(thread.keys) if attached else None)
            thread.same_question = attached is None or attached.same_question
            thread.lacks = attached.lacks if attached and not is_begun_by_desk(thread.keys) else frozenset()
            thread.pauses = [self._examined(pause, thread, obstacle) for pause in thread.pauses]
            thread.status = status_of(thread.pauses)

    @contextmanager
    def hold(self, thread_id: str) -> Iterator["_Held | None"]:
        self.driver.check_open()
        with self.locks.hold(thread_id) as saver:
            yield None if saver is None else _Held(self.registry, self.driver, saver)

    def _examined(self, pause: Pause, thread: Thread, obstacle: str | None) -> Pause:
        """The rows show only that a node has not run. Its graph tells whether a breakpoint holds it."""
        attached = self.registry.graphs.get(thread.graph or "")
        if pause.kind == "question" and not obstacle:
            return pause
        kind, guarded = pause.kind, None if pause.kind == "stuck" else False
        if kind == "stuck" and attached and obstacle in (None, attached.missing_for(thread.keys)):
            guarded = attached.as_built_for(thread).matcher.guards(pause)
        if kind == "stuck":
            kind = "breakpoint" if guarded else "error" if pause.error else "stuck"
        error = None if guarded else pause.error
        return replace(pause, kind=kind, guarded=guarded, error=error, obstacle=pause.obstacle or obstacle)


class _Held:
    def __init__(self, registry: Registry, driver: Driver, saver: DeskSaver) -> None:
        self._registry, self._driver, self._saver, self._default_serializer = registry, driver, saver, saver.serde

    def start(self, launch: Launch, earlier: Thread | None, on_step: OnStep | None = None) -> Run:
        ours = {GRAPH_KEY: launch.graph, OWNER_KEY: launch.owner} | ({TEAM_KEY: launch.team} if launch.team else {})
        if launch.origin:
            return self._copy(launch, launch.origin, ours)
        # A later turn keeps the thread's keys, and with them its owner and team.
        keys = ours | carried_over(earlier.metadata if earlier else {})
        # A request that is made again is its new sender's, who must not be able to approve it.
        if self._registry.get(launch.graph).name_thread:
            keys[OWNER_KEY] = launch.owner
        return self._run(launch.graph, launch.thread_id, earlier, keys, launch.input, Resumption(on_step=on_step))

    def resume(self, thread: Thread, order: Resumption) -> Run:
        keys = carried_over(thread.keys) | (
            {CONTINUED_FROM: order.continued[0].checkpoint_id} if order.continued else {}
        )
        # A copy's first step runs as LangGraph's own replay does. A resume would skip a subgraph that keeps its state.
        is_fresh_copy = RERUN_KEY in keys and thread.metadata.get("source") in ("fork", "update")
        if is_fresh_copy and not any(pause.levels[0].begun or len(pause.levels) > 1 for pause in thread.pauses):
            keys["checkpoint_id"] = thread.head
        return self._run(thread.graph or "", thread.id, thread, keys, None, order)

    def withdraw(self, thread: Thread, pause: Pause) -> None:
        self._saver.serde = serializer_of(self._registry.get(thread.graph or ""), self._default_serializer)
        self._saver.frozen = frozenset()
        self._saver.withdraw_answer(pause)

    def _copy(self, launch: Launch, origin: dict[str, str], ours: dict[str, str]) -> Run:
        """Make a re-run's thread, whole or not at all. No node runs."""
        attached, saver, guard = self._registry.get(launch.graph), self._saver, Guard(_start_of(launch.thread_id))
        saver.serde, saver.frozen = serializer_of(attached, self._default_serializer), frozenset()
        try:
            with ExitStack() as stack, saver.all_or_nothing():
                line = line_to(saver, origin["thread_id"], origin["checkpoint_id"])
                chosen, keys = line[-1], carried_over(line[-1].metadata)
                keys |= {**ours, RERUN_KEY: origin["thread_id"], BEGUN_ELSEWHERE_KEY: not is_begun_by_desk(keys)}
                copy_line(saver, line, launch.thread_id, keys)
                if launch.input:
                    state = state_of(chosen.checkpoint["channel_values"])
                    prepared = prepare(attached, launch.thread_id, keys, None, guard, stack, state)
                    before = next(each for each in line if each.config == chosen.parent_config)
                    self._driver.edit(prepared, saver, before, launch.input)
        except Unavailable:
            raise
        except BadInput as refusal:
            return Run(failure=Failure("set_up", str(refusal)))
        except (Exception, SystemExit, Stop) as error:
            return _run_of(guard.evidence, Failure.of(error, "set_up", "The thread could not be copied. "))
        return Run()

    def _run(
        self, name: str, thread_id: str, thread: Thread | None, keys: dict[str, Any], payload: Any, order: Resumption
    ) -> Run:
        def note_taken(interrupt_id: str) -> None:
            try:
                order.on_taken(interrupt_id)
            except Unavailable as outage:
                guard.stop(Fault("cut_off", str(outage), outage))

        attached, saver, began = self._registry.get(name), self._saver, False
        guard = Guard(order.for_guard(thread, uuid4().hex) if thread else _start_of(thread_id), note_taken)
        try:
            with ExitStack() as stack:
                prepared = prepare(attached, thread_id, keys, thread, guard, stack)
                saver.serde = serializer_of(prepared.attached, self._default_serializer)
                saver.frozen, prepared.attached.graph.checkpointer, began = order.frozen, saver, True
                self._driver.run(prepared, payload, guard, order.on_step)
        except Unavailable:
            raise
        except (Exception, SystemExit) as error:
            opening = "The factory could not be closed. " if began else "The run could not be set up. "
            return _run_of(guard.evidence, Failure.of(error, "set_up", opening))
        return _run_of(guard.evidence)


def _start_of(thread_id: str) -> Order:
    return Order(id="", thread_id=thread_id, head=None, same_question=True, pauses=[])


def _run_of(evidence: Evidence, otherwise: Failure | None = None) -> Run:
    def whole(fault: Fault) -> Failure:
        trace = "".join(traceback.format_exception(fault.raised)) if fault.raised else None
        return Failure(cast("Cause", fault.cause), fault.error, trace)

    run = Run.of(evidence.as_json())
    run.failure = whole(evidence.failure) if evidence.failure else otherwise
    run.failures = {key: whole(fault) for key, fault in evidence.failures.items()}
    return run
