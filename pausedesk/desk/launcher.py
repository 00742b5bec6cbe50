"""Recording launches. The applier runs them, so a launch outlives the tab or the request that made it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

from pausedesk.errors import BadInput, KeyReused, NotFound, Refused
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.inputs import checked_input
from pausedesk.graphs.registry import Registry
from pausedesk.models.data import ERASED, MAX_NAME_LENGTH, cut, digest, storable
from pausedesk.models.decisions import Launch
from pausedesk.models.people import Person, Scope, covers
from pausedesk.models.threads import Thread
from pausedesk.people.permits import Permits
from pausedesk.plugin import Plugin, Repeated
from pausedesk.rules.access import check_team
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.tables import Tables


@dataclass(frozen=True)
class CheckedInput:
    """A checked input, and what was known of its thread before the writers' lock was taken."""

    graph: Attached
    payload: Any
    owner: str
    thread_id: str
    launches: list[Launch]
    thread: Thread | None


@dataclass(frozen=True)
class LaunchRecorder:
    """Records a launch in two steps, so that a caller can put many into one transaction."""

    registry: Registry
    plugins: Mapping[str | None, Plugin]
    reader: ThreadReader
    tables: Tables

    def draft(self, graph: str, given: Any, owner: str, thread_id: str | None = None) -> CheckedInput:
        """Check the input and read the thread. Call this outside any transaction."""
        attached = self.registry.get(graph)
        payload = checked_input(attached, given, owner)
        if attached.served_as:
            thread_id = _uuid(thread_id)
        elif thread_id is None:
            thread_id = attached.name_thread(payload) if attached.name_thread else f"{graph}-{uuid4().hex[:10]}"
        return CheckedInput(
            attached,
            payload,
            owner,
            thread_id,
            self.tables.launches.of_thread(thread_id),
            self.reader.thread(thread_id),
        )

    def in_use(self, thread_ids: list[str]) -> set[str]:
        """Those of the ids that a thread has."""
        return {thread.id for thread in self.reader.read(thread_ids)}

    def record(
        self,
        draft: CheckedInput,
        scope: Scope | None = None,
        *,
        team: str | None = None,
        watch: bool = False,
        **keys: str,
    ) -> Launch:
        """Record the launch in the caller's transaction. For a repeated request, return its earlier launch."""
        graph, owner, plugin = draft.graph.name, draft.owner, self.plugins.get(draft.graph.name)
        try:
            if plugin:
                plugin.check_launch(graph, draft.payload)
        except Repeated as repeated:
            if (earlier := self.tables.launches.of_thread(repeated.thread_id)) and covers(scope, earlier[0]):
                return earlier[0]
            raise
        self.check_free(draft, scope)
        team = (draft.thread and draft.thread.team) or team
        where: dict[str, Any] = {"thread_id": draft.thread_id, "owner": owner, "team": team}
        fields: dict[str, Any] = {"key": uuid4().hex, "fingerprint": "", "progress": [] if watch else None} | keys
        launch = self.tables.launches.add(graph=graph, input=draft.payload, **where, **fields)
        self.tables.trail.append(owner, "launch", {"graph": graph, "input": self.reader.shown(draft.payload)}, **where)
        if plugin:
            plugin.record_launch(launch)
        return launch

    def check_free(self, draft: CheckedInput, scope: Scope | None) -> None:
        thread, launches = draft.thread, self.tables.launches.of_thread(draft.thread_id)
        if launches != draft.launches or any(launch.status == "recorded" for launch in launches):
            raise Refused(f"The thread {draft.thread_id!r} is already being launched")
        # A thread that handles one request runs again only for that request, which its plug-in has let through.
        name_thread = draft.graph.name_thread
        if (thread and thread.is_erased) or (name_thread and any(launch.input == ERASED for launch in launches)):
            raise Refused(f"The thread id {draft.thread_id!r} is taken")
        is_another = name_thread and (not launches or name_thread(launches[0].input) != name_thread(draft.payload))
        if thread and (
            not covers(scope, thread) or thread.graph != (draft.graph.served_as or draft.graph.name) or is_another
        ):
            raise Refused(f"The thread id {thread.id!r} is taken")
        if thread and thread.status != "done":
            raise Refused(f"The thread {thread.id!r} is {thread.status}, and new input would drop its work")


@dataclass(frozen=True)
class Launcher:
    permits: Permits
    recorder: LaunchRecorder
    tables: Tables
    work_recorded: threading.Event
    off: str | None
    """Why nobody can launch anything, if nobody can."""

    def graphs(self, who: Person) -> list[Attached]:
        """The graphs that this person may launch."""
        loaded = () if self.off else self.recorder.registry.graphs.values()
        return [graph for graph in loaded if self.permits.access.may(who, graph.permission)]

    def launch(
        self,
        who: Person,
        graph: str,
        given: Any,
        *,
        thread_id: str | None = None,
        key: str | None = None,
        team: str | None = None,
        watch: bool = False,
    ) -> Launch:
        """Start a thread, or give a finished one new input. The same person and key give the same launch."""
        if self.off:
            raise Refused(self.off)
        attached = self.recorder.registry.graphs.get(graph)
        permission = attached.permission if attached else "launch"
        with self.permits.attempt(who, permission, "launch", graph=cut(graph, MAX_NAME_LENGTH)) as scope:
            check_team(scope, team or None)
            for name, text in (("A thread id", thread_id), ("An idempotency key", key)):
                if text is not None and not (0 < len(text) <= MAX_NAME_LENGTH and storable(text) == text):
                    raise BadInput(f"{name} is text of 1 to {MAX_NAME_LENGTH} characters")
            draft = self.recorder.draft(graph, given, who.name, thread_id)
            key, fingerprint = digest([who.name, key or uuid4().hex]), digest([graph, given, thread_id, team])
            with self.tables.database.write():
                launch = self.tables.launches.by_key(key)
                if launch and launch.fingerprint != fingerprint:
                    raise KeyReused("This idempotency key was used for a different launch")
                launch = launch or self.recorder.record(
                    draft,
                    scope,
                    team=(team or None) if draft.thread else team_for(who, team),
                    watch=watch,
                    key=key,
                    fingerprint=fingerprint,
                )
        self.work_recorded.set()
        return self.recorder.reader.shown(launch, launch.thread_id)

    def status(self, who: Person, launch_id: int) -> Launch:
        scope, launch = self.permits.access.require(who, "read"), self.tables.launches.get(launch_id)
        if launch is None or not covers(scope, launch):
            raise NotFound(f"There is no launch {launch_id}")
        return self.recorder.reader.shown(launch, launch.thread_id)

    def first_of(self, who: Person, thread_id: str) -> Launch:
        """The launch that began a thread, which need not exist yet."""
        scope, launches = self.permits.access.require(who, "read"), self.tables.launches.of_thread(storable(thread_id))
        if not (launches and covers(scope, launches[0])):
            raise NotFound(f"The thread {thread_id!r} is not found, or not yours")
        return self.status(who, launches[0].id)

    def starting(self, who: Person) -> int:
        """How many of the launches that this person sees have not finished."""
        return self.tables.launches.unfinished(self.permits.access.require(who, "read"))


def _uuid(given: str | None) -> str:
    try:
        return str(uuid4() if given is None else UUID(given))
    except ValueError:
        raise BadInput("On a server, a thread's id is a UUID. Leave it out to get a new one") from None


def team_for(who: Person, chosen: str | None) -> str | None:
    """The team of a new thread. With none chosen, that of a person who has just one. An empty name chooses no team."""
    return next(iter(who.teams)) if chosen is None and len(who.teams) == 1 else chosen or None
