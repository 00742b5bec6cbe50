"""What an agent can do with its requests. Each act is one transaction with the decision that it bears on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any
from uuid import uuid4

from pausedesk.applying.judging import Outcome
from pausedesk.applying.outcomes import ACTOR
from pausedesk.connections.aap import states
from pausedesk.connections.aap.backend import question_of
from pausedesk.connections.aap.wire import Conflict, TooMany, duration
from pausedesk.connections.feed import Feed
from pausedesk.connections.interface import Parts
from pausedesk.errors import BadInput, NotFound, Refused
from pausedesk.models.agent_requests import AgentRequest
from pausedesk.models.data import canonical, digest, now, storable
from pausedesk.models.decisions import Decision
from pausedesk.models.people import Person, Scope
from pausedesk.models.threads import Thread
from pausedesk.rules.access import check_team
from pausedesk.sections import SourceSettings
from pausedesk.store.desk.requests import Requests

LONGEST_WAIT = timedelta(days=7)
MOST_WAITING = 100
Change = Callable[[AgentRequest, Decision | None], AgentRequest]


@dataclass(frozen=True)
class Provider(Feed):
    rows: Requests
    parts: Parts
    settings: SourceSettings

    def submit(self, who: Person, key: str, submission: dict[str, Any]) -> tuple[AgentRequest, bool]:
        """Gives the request, which a rule may have decided already, and whether it is new."""
        team = self._team(self.access.require(who, "take"), submission)
        self.parts.follow_settings()
        with self.tables.database.write():
            if earlier := self.rows.by_key(who.name, digest(key)):
                if earlier.is_erased or canonical(earlier.submission) != canonical(submission):
                    raise Conflict("idempotency_conflict", "This key belongs to another request, or to an erased one")
                return self._move(earlier.id), False
            deadline = (moment := now()) + min(duration(submission["timeout"]), LONGEST_WAIT)
            new = AgentRequest(
                id=str(uuid4()),
                caller=who.name,
                key=digest(key),
                team=team,
                submission=submission,
                created_at=moment,
                deadline_at=deadline,
                due_at=deadline,
            )
            self.rows.add(new)
            [thread] = self.parts.indexer.reader.read([new.id])
            if thread.status == "waiting" and self.parts.decide_new(thread):
                return self._move(new.id), True
            if self.rows.waiting(who.name, moment) > MOST_WAITING:
                raise TooMany(f"{who.name} has {MOST_WAITING} requests that wait, which is the most for one caller")
            self.parts.indexer.refresh([new.id])
            return new, True

    def read(self, who: Person, request_id: str) -> AgentRequest:
        request = self._own(who, request_id)
        decision = self._decision(request) if request.status == "pending" else None
        return request if states.advanced(request, decision, now()) == request else self._move(request.id)

    def cancel(self, who: Person, request_id: str) -> AgentRequest:
        def change(request: AgentRequest, _: Decision | None) -> AgentRequest:
            if request.status != "pending":
                return request
            moment = max(now(), request.created_at)
            return states.closed(replace(request, status="cancelled", decided_at=moment), moment)

        if (request := self._move(self._own(who, request_id).id, change)).status != "cancelled":
            raise Conflict("already_terminal", f"The request is {request.status}")
        return request

    def consume(self, who: Person, request_id: str, key: str) -> AgentRequest:
        """Only the same key is given the approval again, and only while the call may still start."""

        def change(request: AgentRequest, decision: Decision | None) -> AgentRequest:
            if not (decision and request.status == "approved" and request.due_at) or request.consumed_at:
                return request
            self.tables.attempts.begin([decision])
            self.tables.takes.add(decision, who.name, None)
            self.tables.trail.note_work(who.name, "taken", decision)
            moment = max(now(), request.decided_at or request.created_at)
            return replace(
                request, consumed_at=moment, consumed_key=digest(key), due_at=moment + self.settings.stuck_after
            )

        request = self._move(self._own(who, request_id).id, change)
        if request.status != "approved":
            raise Conflict("not_approved", f"The request is {request.status}")
        if request.consumed_at and (request.consumed_key != digest(key) or request.outcome):
            raise Conflict("already_consumed", "The approval has been used")
        if states.has_lapsed(request, now()):
            raise Conflict("approval_expired", "The approval was not used in time. Ask again")
        return request

    def conclude(self, who: Person, request_id: str, outcome: dict[str, str]) -> AgentRequest:
        outcome = {name: value for name, value in outcome.items() if value}

        def change(request: AgentRequest, decision: Decision | None) -> AgentRequest:
            is_due = request.consumed_at and not request.outcome
            return states.reported(request, decision, outcome, now()) if decision and is_due else request

        request = self._move(self._own(who, request_id).id, change)
        if not request.consumed_at:
            raise Conflict("not_consumed", "The approval has not been used, so there is no outcome")
        if request.outcome != outcome:
            raise Conflict("outcome_conflict", "Another outcome has been reported")
        return request

    def follow_all(self) -> None:
        """For what no agent asks about."""
        for request_id in {*self.rows.overdue(now()), *self.rows.newly_decided()}:
            self.follow(request_id)

    def follow(self, request_id: str) -> None:
        with self.tables.database.write():
            if self.rows.these([request_id]):
                self._move(request_id)

    def _move(self, request_id: str, change: Change = lambda request, _: request) -> AgentRequest:
        """Bring the request up to this moment, make the change, and end its decision if that is now clear."""
        with self.tables.database.write():
            before = self._existing(request_id)
            decision = self._decision(before)
            request = change(states.advanced(before, decision, now()), decision)
            if request != before:
                self.rows.save(request)
            if request.status != before.status and request.status in ("expired", "cancelled"):
                self._withdraw(request)
            # An outcome that comes late corrects the decision.
            is_open = decision and (decision.status == "recorded" or request.outcome != before.outcome)
            if decision and is_open and (outcome := states.outcome_of(request)):
                self.parts.outcomes.of_decision(decision, outcome, ran=bool(decision.attempts))
            for other in self.tables.decisions.standing(request.id) if before.closed_at else ():
                if (other.status, other.verdict) == ("recorded", "refuse"):
                    self.parts.outcomes.of_decision(other, Outcome("applied"))
        return request

    def _withdraw(self, request: AgentRequest) -> None:
        def note(found: list[Thread]) -> None:
            [pause] = found[0].salted([question_of(request)])
            self.tables.trail.note(
                ACTOR if request.status == "expired" else request.caller, request.status, {}, pause.id, found[0]
            )

        self.parts.indexer.refresh([request.id], note)

    def _decision(self, request: AgentRequest) -> Decision | None:
        """The one on its question. Any other dismisses a notice."""
        return next((it for it in self.tables.decisions.of_thread(request.id) if it.verdict != "refuse"), None)

    def _own(self, who: Person, request_id: str) -> AgentRequest:
        self.access.require(who, "take")
        return self._existing(storable(request_id), who.name)

    def _existing(self, request_id: str, caller: str | None = None) -> AgentRequest:
        for request in self.rows.these([request_id]):
            if caller in (None, request.caller):
                return request
        raise NotFound("This caller has no such request")

    def _team(self, scope: Scope | None, submission: dict[str, Any]) -> str | None:
        """A request of no team is shown to everyone, so one from a token that has teams is always one team's."""
        named, teams = submission.get("context", {}).get(key := self.settings.team_key), scope.teams if scope else ()
        if named is None and len(teams) > 1:
            raise BadInput(f"The token is in several teams, so name one as {key!r} in the request's context")
        check_team(scope, team := next(iter(teams), None) if named is None else str(named))
        return team

    def _not_handed_off(self, does: str, wish: str) -> Refused:
        return Refused(f"The source {self.tables.source} has no graphs. It takes tool calls under /aap")
