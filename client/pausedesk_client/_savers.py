"""Reads a thread from any saver.

The interface promises little of `list`: some savers give only the parent graph, or only so many checkpoints, or no
writes. A graph runs on `get_tuple` alone, so that is what finds the pauses, and `list` only spares calls of it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pausedesk_client._calls import DeskError, Flow, Read
from pausedesk_client._skimming import IN_MEMORY, IN_ORDER, latest

# These are known to list all of a thread, in every namespace.
_COMPLETE = (*IN_ORDER, IN_MEMORY, "langgraph_checkpoint_aws.checkpoint.dynamodb.")
_CONTROL_CHANNELS = ("__interrupt__", "__resume__", "__error__", "__error_source_node__")
_NULL_TASK, _START = "00000000-0000-0000-0000-000000000000", "__start__"
_WIDEST_GAP = 50


def namespace(saved: Any) -> str:
    return str(saved.config["configurable"].get("checkpoint_ns") or "")


def parent_id(saved: Any) -> str | None:
    return saved.parent_config["configurable"].get("checkpoint_id") if saved.parent_config else None


def read(saver: Any, thread_id: str, position: dict[str, Any]) -> Flow[list[Any]]:
    """The thread's `CheckpointTuple`s. Finished subgraphs that the saver does not list may be left out."""
    in_memory = _lists_like(saver, (IN_MEMORY,))
    if position["since"] and (in_memory or _lists_like(saver, IN_ORDER)):
        with suppress(NotImplementedError):
            if found := (yield from latest(saver, thread_id, position, in_memory=in_memory)):
                return found
    listed = yield from _list(saver, thread_id)
    if listed and (_lists_like(saver, _COMPLETE) or getattr(saver, "lists_everything", False) is True):
        return listed
    walk = _Walk(saver, thread_id, position["since"], listed)
    try:
        if not (yield from walk.enter("")):
            return []
    except NotImplementedError as error:
        why = f"{type(saver).__name__} has no get_tuple that this client can call. An async saver needs AsyncDesk"
        raise DeskError("unsupported_saver", why) from error
    # What the desk saw last holds the answers, even where the thread has since left that subgraph or branch.
    for ns, checkpoint_id in position["heads"].items():
        yield from walk.fetch(ns, checkpoint_id)
        yield from walk.history(ns)
    return (yield from walk.result())


def _list(saver: Any, thread_id: str) -> Flow[list[Any]]:
    for more in ({}, {"checkpoint_ns": ""}):
        with suppress(KeyError, NotImplementedError):
            listed = yield Read(saver, "list", {"configurable": {"thread_id": thread_id, **more}})
            return [each for each in listed if str(each.config["configurable"]["thread_id"]) == thread_id]
    return []


def _lists_like(saver: Any, packages: tuple[str, ...]) -> bool:
    modules = {f"{getattr(getattr(saver, name, None), '__module__', '')}." for name in ("list", "alist")}
    modules -= {"langgraph.checkpoint.base."}
    return bool(modules) and all(module.startswith(packages) for module in modules)


class _Walk:
    """Follows each unfinished task into the namespaces that its subgraphs would have."""

    def __init__(self, saver: Any, thread_id: str, since: str, listed: list[Any]) -> None:
        self._saver, self._thread_id, self._since = saver, thread_id, since
        self._found = {(namespace(each), each.checkpoint["id"]): each for each in listed}
        self._listed = {ns for ns, _ in self._found}
        self._histories: dict[str, list[Any]] = {}
        self._entered: set[str] = set()
        self._traced: set[str] = set()
        """The ids that the questions of the tasks met so far would have."""
        is_whole = any(each.pending_writes for each in listed) and any(map(parent_id, listed))
        self._partial = set() if is_whole else set(self._found)

    def enter(self, ns: str) -> Flow[bool]:
        """False if there is no such namespace."""
        history = yield from self.history(ns)
        if history and ns not in self._entered:
            self._entered.add(ns)
            # A caller can still hold a copy of a question that an earlier step of its subgraph asked.
            asked = [each for each in history[1:] if ns and "__interrupt__" in (w[1] for w in _writes(each))]
            for saved in (history[0], *asked):
                yield from self._follow(saved, is_head=saved is history[0])
        return bool(history)

    def history(self, ns: str) -> Flow[list[Any]]:
        """The namespace's latest checkpoint, and then those of its ancestors that the desk may lack."""
        if ns not in self._histories:
            chain = self._histories[ns] = []
            saved = yield from self.fetch(ns, None)
            while saved:
                chain.append(saved)
                is_last = not (parent := parent_id(saved)) or not self._since <= parent < saved.checkpoint["id"]
                saved = None if is_last else (yield from self.fetch(ns, parent))
        return self._histories[ns]

    def fetch(self, ns: str, checkpoint_id: str | None) -> Flow[Any]:
        place = {"thread_id": self._thread_id, "checkpoint_ns": ns}
        if checkpoint_id:
            if (key := (ns, checkpoint_id)) in self._found and key not in self._partial:
                return self._found[key]
            place["checkpoint_id"] = checkpoint_id
        saved = yield Read(self._saver, "get_tuple", {"configurable": place})
        # A shallow saver gives its latest checkpoint, whichever is asked for.
        if not saved or checkpoint_id not in (None, saved.checkpoint["id"]):
            return None
        self._found[key := (ns, saved.checkpoint["id"])] = saved
        self._partial.discard(key)
        return saved

    def result(self) -> Flow[list[Any]]:
        for ns, checkpoint_id in [key for key in self._partial if key[1] >= self._since]:
            yield from self.fetch(ns, checkpoint_id)
        return list(self._found.values())

    def _follow(self, saved: Any, *, is_head: bool) -> Flow[None]:
        """Enter what each unfinished task has called. An earlier step's tasks count if they hold a question."""
        prefix, writes = namespace(saved) and f"{namespace(saved)}|", _writes(saved)
        names, written = dict(_scheduled(saved, prefix)), {write[0] for write in writes}
        # An entrypoint is triggered as `__start__` is, but has a name and so an id of its own.
        entry = {task_id for task_id, name in names.items() if name == _START and task_id not in written}
        finished = {write[0] for write in writes if write[1] not in _CONTROL_CHANNELS}
        questions = {task: _ids(value) for task, channel, value in writes if channel == "__interrupt__"}
        answers = {task: len(value) for task, channel, value in writes if channel == "__resume__"}
        # An id also covers triggers that never fired, so it may belong to a node whose id was worked out wrongly.
        due = saved.checkpoint["channel_values"]
        guesses = [name for task_id, name in names.items() if task_id not in written and f"branch:to:{name}" in due]
        tasks = {}
        for task_id in ((written | set(names)) - entry - finished or entry) if is_head else questions:
            listed = {ns[: ns.index(task_id)] + task_id for ns in self._listed if task_id in ns}
            known = {f"{prefix}{names[task_id]}:{task_id}"} if task_id in names and task_id not in entry else listed
            tasks[task_id] = (known or {f"{prefix}{name}:{task_id}" for name in guesses}, bool(known))
            for ns in tasks[task_id][0]:
                self._traced |= {_hash(f"{ns}|{n}" if n else ns) for n in range(answers.get(task_id, 0) + 1)}
                yield from self._enter_calls(ns, set())
        for task_id, (callers, is_known) in tasks.items():
            for ns in callers:
                yield from self._enter_calls(ns, questions.get(task_id, set()))
            if is_head and not (is_known or (callers and questions.get(task_id, set()) <= self._traced)):
                raise DeskError(
                    "unsupported_saver",
                    f"The thread {self._thread_id!r} stands in an entrypoint, an @task or an error handler. Only the "
                    f"saver's list can show its subgraphs, and {type(self._saver).__name__}'s may leave them out. If "
                    "it lists all of a thread's checkpoints, with their writes, set lists_everything = True on it",
                )

    def _enter_calls(self, caller: str, questions: set[str]) -> Flow[None]:
        """Calls are numbered, and stateless ones leave gaps. It looks past those while a question has no asker."""
        # A subgraph that keeps its state across calls has no ids in its namespace.
        kept = "|".join(part.partition(":")[0] for part in caller.split("|") if not part.isdigit())
        call = last = 0
        while call <= last + (1 if questions <= self._traced else _WIDEST_GAP):
            for ns in (caller, kept):
                if (yield from self.enter(f"{ns}|{call}" if call else ns)):
                    last = call
            call += 1


def _writes(saved: Any) -> list[Any]:
    """Those of real tasks. The guard keeps its notes under ids that have no hyphen."""
    return [write for write in saved.pending_writes or () if write[0] != _NULL_TASK and "-" in write[0]]


def _ids(interrupts: Any) -> set[str]:
    return {each.id for each in (interrupts if isinstance(interrupts, list | tuple) else [interrupts])}


def _hash(text: str, prefix: bytes = b"") -> str:
    from xxhash import xxh3_128_hexdigest  # It comes with LangGraph.

    return xxh3_128_hexdigest(prefix + text.encode())


def _scheduled(saved: Any, prefix: str) -> Iterator[tuple[str, str]]:
    """The id and node of each task that the checkpoint may schedule. A subgraph's breakpoint leaves no other sign."""
    values, versions = saved.checkpoint["channel_values"], saved.checkpoint["channel_versions"]
    tasks = [(send.node, f"__pregel_push{index}") for index, send in enumerate(values.get("__pregel_tasks") or ())]
    for node in {name.rpartition(":")[2] for name in values if name.startswith(("branch:to:", "join:", _START))}:
        joins = sorted(name for name in versions if name.startswith("join:") and name.endswith(f":{node}"))
        tasks.append((node, "__pregel_pull" + (node if node == _START else "".join([f"branch:to:{node}", *joins]))))
    for node, trigger in tasks:
        seed = f"{prefix}{node}{saved.metadata['step'] + 1}{node}{trigger}"
        code = _hash(seed, bytes.fromhex(saved.checkpoint["id"].replace("-", "")))
        yield f"{code[:8]}-{code[8:12]}-{code[12:16]}-{code[16:20]}-{code[20:]}", node
