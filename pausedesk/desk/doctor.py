"""Checks of the set-up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from langgraph.store.memory import InMemoryStore

from pausedesk.connections.interface import Connection
from pausedesk.desk.open_pauses import OpenPauses
from pausedesk.errors import Finding
from pausedesk.formats import Buttons, format_of, state_parts
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.drawing import drawing_of, flatten, xray
from pausedesk.models.data import now
from pausedesk.models.people import Person
from pausedesk.models.presentation import Presentation
from pausedesk.models.threads import Pause, Thread
from pausedesk.people.staffing import Staffing
from pausedesk.store.checkpoints.decode import PICKLED
from pausedesk.store.checkpoints.pauses import STATELESS
from pausedesk.store.cipher import KEY_VARIABLE
from pausedesk.store.desk.finding import asked_at
from pausedesk.threads.isolation import isolated

BATCH = 200
REPORT = "use the hand-off (--resume application), and have the application report its threads"
NAMED_THREADS = 3
_UNNOTICED = (
    "For {}, the desk can neither restore nor notice these parts of your application's run config: recursion_limit, "
    "callbacks, tags, and breakpoints given to invoke. It cannot notice a test such as `runtime.context is None`."
)
_RESTORE = "If it passes any, set graphs.NAME.recursion_limit, or give them from graphs.NAME.prepare."
_SAME_SETTINGS = "Give every process the same settings. If that one has ended, (re)start `serve` or `worker` here."
FIX_GRAPH = "Check the target, and run from the project's folder with its packages and variables in place."


@dataclass(frozen=True, kw_only=True)
class Checkup:
    graphs: int
    pauses: int
    findings: list[Finding]
    of_the_desk: list[Finding]
    """Those of the findings that every source of the desk would give."""


@dataclass(frozen=True)
class Doctor:
    connection: Connection
    pauses: OpenPauses
    of_channels: Sequence[Callable[[], Iterable[Finding]]]
    staffing: Staffing

    def check(self, who: Person) -> Checkup:
        """Check the graphs, and every open pause in the index. No graph runs, and the store is only read."""
        self.pauses.permits.access.require(who, "administer")
        findings = [Finding("problem", problem, FIX_GRAPH) for problem in self.connection.registry.problems.values()]
        if other := self.pauses.custody.dispute():
            findings.append(Finding("problem", f"{other.cause}.", f"{other.remedy}."))
        of_the_desk = list(self.staffing.of_policy())
        if disagreement := self.pauses.live.disagreement:
            of_the_desk.append(Finding("warning", f"{disagreement}.", _SAME_SETTINGS))
        # Only these does the desk run itself.
        runs = [
            each
            for name, each in self.connection.registry.graphs.items()
            if name in self.connection.graphs and not each.served_as
        ]
        for attached in runs:
            findings += _check_graph(attached)
        affected: dict[Finding, dict[str, None]] = defaultdict(dict)
        count = 0
        for thread, pause in self._open_pauses():
            count += 1
            with isolated(thread):
                if finding := self._check_pause(thread, pause) or self.staffing.of_pause(thread, pause):
                    affected[thread.shown(finding)][thread.id] = None
        findings += [Finding(f.level, f"{_threads(list(ids))}: {f.what}", f.fix) for f, ids in affected.items()]
        findings += [*self.connection.backend.check(), *(each for check in self.of_channels for each in check())]
        if names := [graph.name for graph in runs if not (graph.built_in or graph.prepare)]:
            findings.append(Finding("advice", _UNNOTICED.format(", ".join(names)), _RESTORE))
        return Checkup(
            graphs=len(self.connection.registry.graphs),
            pauses=count,
            findings=findings + of_the_desk,
            of_the_desk=of_the_desk,
        )

    def places(self) -> set[tuple[str | None, tuple[str, ...]]]:
        """The graph and the path of each loaded node, and of each pause that the desk has listed or decided."""
        found = asked_at(self.pauses.tables.database, self.pauses.tables.store_name, self.pauses.index.view)
        for name, attached in self.connection.registry.graphs.items():
            graphs = [((), attached.graph), *((sub.path, sub.graph) for sub in flatten(xray(attached.graph)))]
            found |= {(name, (*path, node)) for path, graph in graphs for node in drawing_of(graph).nodes}
        return found

    def _open_pauses(self) -> Iterator[tuple[Thread, Pause]]:
        after = None
        while thread_ids := self.pauses.index.thread_ids(unfinished=True, after=after, limit=BATCH):
            after = thread_ids[-1]
            yield from self.pauses.each(thread_ids)

    def _check_pause(self, thread: Thread, pause: Pause) -> Finding | None:
        place = "/".join(pause.path)
        attached, failed = self.connection.registry.graphs.get(thread.graph or ""), self.connection.registry.problems
        if pause.kind == "unreadable" and PICKLED in (pause.obstacle or ""):
            return Finding("problem", pause.obstacle or "", f"Keep plain data in the state, or {REPORT}.")
        if pause.kind == "unreadable" and thread.runs_as_a_whole:
            return Finding("problem", pause.obstacle or "", "See the server's log. It needs the thread's graph.")
        if pause.kind == "unreadable":
            fix = f"If the store is encrypted, set {KEY_VARIABLE}. Otherwise restore or delete the thread."
            return Finding("problem", pause.obstacle or "", fix)
        if pause.obstacle == STATELESS:
            what = f"A stateless subgraph in {'/'.join(pause.path[:-1])} has asked a question that no answer can reach."
            return Finding("problem", what, "Remove checkpointer=False from that subgraph, and run the thread again.")
        if (attached and attached.missing and pause.obstacle == attached.missing) or thread.graph in failed:
            # The finding on its graph says this already.
            return None
        if pause.obstacle and thread.graph and self.connection.registry.owner(thread)[1] is None:
            return Finding("problem", f"The pause at {place} cannot be resumed.", pause.obstacle)
        if pause.obstacle:
            fix = "Load the graph as it was when the thread paused. Rename or remove a node only once none waits there."
            return Finding("problem", f"The pause at {place} cannot be resumed. {pause.obstacle}", fix)
        if pause.presentation and (finding := _check_presentation(pause, pause.presentation)):
            return finding
        if misfit := format_of(pause).misfit:
            return Finding("problem", f"{misfit}.", "The manual lists the formats, under Questions and buttons.")
        if why := thread.neglected.get(pause.id):
            fix = "Start what takes this thread's decisions: the application, or a worker that has its graph."
            return Finding("problem", f"The pause at {place} is in trouble. {why}.", fix)
        is_decided = (latest := self.pauses.tables.decisions.latest(pause.id)) and latest.stands
        is_stuck = pause.kind == "stuck" and thread.running_until and thread.running_until < now()
        if (pause.kind == "error" or is_stuck) and not is_decided:
            fix = "See why with `pausedesk pending --status failed,stopped`. Then "
            fix += "reject it, to take it off the list." if pause.is_notice else "retry it, or give it up."
            return Finding("problem", f"The thread is in trouble: it has {pause.status} at {place}.", fix)
        return self.connection.warning(thread, pause)


def _check_presentation(pause: Pause, given: Presentation) -> Finding | None:
    where = f"The question at {'/'.join(pause.path)}"
    if given.buttons and not isinstance(format_of(pause), Buttons):
        fix = "Remove them from its entry of questions, or narrow that entry."
        return Finding("warning", f"{where} has a format with answers of its own, so it gets no buttons.", fix)
    if missing := [part.label for part in state_parts(pause) if part.kind == "missing"]:
        return Finding(
            "warning", f"{where} has no {missing[0]} in its state.", "Correct show in its entry of questions."
        )
    return None


def _check_graph(attached: Attached) -> Iterator[Finding]:
    name, graph = attached.name, attached.graph
    if attached.missing:
        yield Finding("problem", f"No thread of {name} can be resumed.", attached.missing)
    if why := attached.missing_config:
        yield Finding("warning", f"Of the threads of {name}, only those that the desk launches can be resumed.", why)
    for sub in flatten(xray(graph)):
        if sub.persistence == "own checkpointer":
            what = (
                f"The subgraph in {name}/{'/'.join(sub.path)} has a checkpointer of its own, which LangGraph ignores."
            )
            fix = "Compile it with no checkpointer, or with checkpointer=True if it should remember earlier calls."
            yield Finding("problem", what, fix)
    if isinstance(graph.store if attached.store is None else attached.store, InMemoryStore) and not attached.prepare:
        what = f"The long-term store of {name} is in memory, so the desk has an empty one, and not the application's."
        yield Finding("warning", what, f"Use a store in a database, and name it in graphs.{name}.store.")
    if any(member.cache for member in attached.family):
        what = (
            f"{name} has a cache. The desk runs without it, but in your application it can give one thread "
            "another's answer."
        )
        yield Finding("warning", what, "Give no cache_policy to a node or task that asks, or that calls one that does.")


def _threads(ids: list[str]) -> str:
    more = f" and {len(ids) - NAMED_THREADS:,} more" if len(ids) > NAMED_THREADS else ""
    return f"Thread{'s' if len(ids) > 1 else ''} {', '.join(ids[:NAMED_THREADS])}{more}"
