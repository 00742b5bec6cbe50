"""The loaded graphs, and checks of the set-up."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pausedesk.desk.parts import Parts
from pausedesk.graphs.anatomy import Graph
from pausedesk.graphs.outline import flatten, xray
from pausedesk.graphs.registry import Attached
from pausedesk.models.people import Person
from pausedesk.models.threads import Pause, Thread
from pausedesk.store.changes import PostgresFeed
from pausedesk.store.decode import KEY_VARIABLE
from pausedesk.store.pauses import STATELESS

BATCH = 200
NAMED_THREADS = 3
FIX_GRAPH = "Check the target, and run from the project's folder with its packages and variables in place."


@dataclass(frozen=True)
class Finding:
    level: Literal["problem", "warning", "advice"]
    what: str
    fix: str


@dataclass(frozen=True, kw_only=True)
class Checkup:
    graphs: int
    pauses: int
    findings: list[Finding]


@dataclass(frozen=True, kw_only=True)
class Workshop:
    parts: Parts

    def graphs(self, who: Person) -> tuple[dict[str, Attached], list[str]]:
        """The loaded graphs by name, and why others did not load."""
        self.parts.access.require(who, "read")
        return self.parts.registry.graphs, list(self.parts.registry.problems.values())

    def check(self, who: Person) -> Checkup:
        """Check the graphs, and every open pause in the index. No graph runs, and the store is only read."""
        parts = self.parts
        parts.access.require(who, "administer")
        findings = [Finding("problem", problem, FIX_GRAPH) for problem in parts.registry.problems.values()]
        for name, attached in parts.registry.graphs.items():
            findings += _check_graph(name, attached.graph)
        affected: dict[Finding, dict[str, None]] = defaultdict(dict)
        count = 0
        for thread, pause in self._open_pauses():
            count += 1
            if finding := self._check_pause(thread, pause):
                affected[finding][thread.id] = None
        findings += [Finding(f.level, f"{_threads(list(ids))}: {f.what}", f.fix) for f, ids in affected.items()]
        if parts.store.is_postgres and not PostgresFeed(parts.store).is_indexed():
            what = "The desk reads two whole tables to find new checkpoints, which is slow on a large store."
            statements = "".join(f"\n{statement};" for statement in PostgresFeed.INDEXES)
            findings.append(Finding("advice", what, f"If you wish, run these as the store's owner:{statements}"))
        return Checkup(graphs=len(parts.registry.graphs), pauses=count, findings=findings)

    def _open_pauses(self) -> Iterator[tuple[Thread, Pause]]:
        parts, after = self.parts, None
        while thread_ids := parts.index.thread_ids(unfinished=True, after=after, limit=BATCH):
            after = thread_ids[-1]
            for thread in parts.survey.read(thread_ids):
                for pause in thread.pauses:
                    if not parts.is_refused(pause):
                        yield thread, pause

    def _check_pause(self, thread: Thread, pause: Pause) -> Finding | None:
        attached, place = self.parts.registry.graphs.get(thread.graph or ""), "/".join(pause.path)
        if pause.kind == "unreadable":
            fix = f"If the store is encrypted, set {KEY_VARIABLE}. Otherwise restore or delete the thread."
            return Finding("problem", pause.obstacle or "", fix)
        if pause.obstacle == STATELESS:
            what = f"A stateless subgraph in {'/'.join(pause.path[:-1])} has asked a question that no answer can reach."
            return Finding("problem", what, "Remove checkpointer=False from that subgraph, and run the thread again.")
        if pause.obstacle:
            fix = "Load the graph as it was when the thread paused. Rename or remove a node only once none waits there."
            return Finding("problem", f"The pause at {place} cannot be resumed. {pause.obstacle}", fix)
        if attached and pause.kind == "question" and attached.shape.mixes_answers(pause):
            what = f"Several tools run inside the one ToolNode at {place}, where each can be handed another's answer."
            return Finding("warning", what, "Run each tool call as its own task with Send, as create_agent does.")
        return None


def _check_graph(name: str, graph: Graph) -> list[Finding]:
    return [
        Finding(
            "problem",
            f"The subgraph in {name}/{'/'.join(sub.path)} has a checkpointer of its own, which LangGraph ignores.",
            "Compile it with no checkpointer, or with checkpointer=True if it should remember earlier calls.",
        )
        for sub in flatten(xray(graph))
        if sub.persistence == "own checkpointer"
    ]


def _threads(ids: list[str]) -> str:
    more = f" and {len(ids) - NAMED_THREADS:,} more" if len(ids) > NAMED_THREADS else ""
    return f"Thread{'s' if len(ids) > 1 else ''} {', '.join(ids[:NAMED_THREADS])}{more}"
