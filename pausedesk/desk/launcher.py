"""Recording launches. The applier runs them, so a launch outlives the tab or the request that made it."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from pausedesk.access import Permission
from pausedesk.desk.parts import Parts, covers
from pausedesk.errors import AlreadyDecided, BadInput, NotAllowed, NotFound, Refused
from pausedesk.graphs.inputs import checked_input
from pausedesk.graphs.refund import supervisor
from pausedesk.graphs.refund.request import RefundInput
from pausedesk.graphs.registry import Attached
from pausedesk.models.data import cut, digest
from pausedesk.models.decisions import Launch
from pausedesk.models.people import Person, Scope
from pausedesk.store.database import storable

MAX_NAME_LENGTH = 255


class KeyReused(Refused):
    code = "key_reused"


@dataclass(frozen=True, kw_only=True)
class Launcher:
    parts: Parts

    def graphs(self, who: Person) -> list[Attached]:
        """The graphs that this person may launch."""
        return [graph for graph in self.parts.registry.graphs.values() if self.parts.access.may(who, _needs(graph))]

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
        """Start a thread, or give a finished one new input. The same key, or refund request, gives the same launch."""
        parts = self.parts
        permission = _needs(parts.registry.graphs.get(graph))
        with parts.acting(who, permission, {"tried": "launch", "graph": cut(graph, MAX_NAME_LENGTH)}) as scope:
            check_team(scope, team)
            for name, text in (("A thread id", thread_id), ("An idempotency key", key)):
                if text is not None and not (0 < len(text) <= MAX_NAME_LENGTH and storable(text) == text):
                    raise BadInput(f"{name} is text of 1 to {MAX_NAME_LENGTH} characters")
            attached, fingerprint = parts.registry.get(graph), digest([graph, given, thread_id, team])
            stored_key = key and digest([who.name, key])
            launch = parts.launches.by_key(stored_key) if stored_key else None
            if launch and launch.fingerprint != fingerprint:
                raise KeyReused("This idempotency key was used for a different launch")
            launch = launch or self.record(
                attached,
                checked_input(attached, given, who.name),
                owner=who.name,
                scope=scope,
                thread_id=thread_id,
                team=team,
                key=stored_key,
                fingerprint=fingerprint,
                watch=watch,
            )
        parts.work_recorded.set()
        return replace(launch, input=parts.mask(launch.input))

    def record(
        self,
        attached: Attached,
        payload: Any,
        *,
        owner: str,
        scope: Scope | None = None,
        thread_id: str | None = None,
        team: str | None = None,
        key: str | None = None,
        fingerprint: str = "",
        watch: bool = False,
    ) -> Launch:
        """Record a checked launch inside the caller's transaction. A refund reserves its amount here, as it arrives."""
        parts, request = self.parts, None
        if _is_refund(attached):
            thread_id = thread_id or f"refund-{payload['request_id']}"
            if isinstance(payload["goal"], dict):
                request = RefundInput.model_validate(supervisor.worker_input(payload)).request()
                if refund := parts.ledger.known(request):
                    earlier = parts.launches.of_thread(refund.thread_id)
                    if not earlier or not covers(scope, earlier[0]):
                        raise AlreadyDecided(f"The request {refund.request_id} is already in the ledger")
                    return earlier[0]
        thread_id = thread_id or f"{attached.name}-{uuid4().hex[:10]}"
        team = self._check_free(attached, thread_id, scope) or team
        launch = parts.launches.add(
            key=key or uuid4().hex,
            fingerprint=fingerprint,
            thread_id=thread_id,
            graph=attached.name,
            input=payload,
            owner=owner,
            team=team,
            progress=[] if watch else None,
        )
        detail = {"graph": attached.name, "input": parts.mask(payload)}
        parts.audit.append(owner, "launch", detail, thread_id=thread_id, owner=owner, team=team)
        if request:
            parts.ledger.reserve(request, thread_id=thread_id, requested_by=payload["user_id"])
        return launch

    def status(self, who: Person, launch_id: int) -> Launch:
        scope, launch = self.parts.access.require(who, "read"), self.parts.launches.get(launch_id)
        if launch is None or not covers(scope, launch):
            raise NotFound(f"There is no launch {launch_id}")
        return replace(launch, input=self.parts.mask(launch.input))

    def _check_free(self, attached: Attached, thread_id: str, scope: Scope | None) -> str | None:
        """Refuse a thread that cannot take new input. Returns the team of one that can."""
        if any(launch.status == "recorded" for launch in self.parts.launches.of_thread(thread_id)):
            raise Refused(f"The thread {thread_id!r} is already being launched")
        if (thread := self.parts.survey.thread(thread_id)) is None:
            return None
        if not covers(scope, thread) or thread.graph != attached.name or _is_refund(attached):
            raise Refused(f"The thread id {thread_id!r} is taken")
        if thread.status != "done":
            raise Refused(f"The thread {thread_id!r} is {thread.status}, and new input would drop its work")
        return thread.team


def check_team(scope: Scope | None, team: str | None) -> None:
    if team is not None and not (0 < len(team) <= MAX_NAME_LENGTH and team.isprintable()):
        raise BadInput(f"A team's name is text of 1 to {MAX_NAME_LENGTH} characters")
    if team is not None and scope is not None and team not in scope.teams:
        raise NotAllowed(f"{scope.name} is not in the team {team!r}")


def _is_refund(attached: Attached | None) -> bool:
    return attached is not None and attached.built_in and attached.name == supervisor.NAME


def _needs(attached: Attached | None) -> Permission:
    return "request refunds" if _is_refund(attached) else "launch"
