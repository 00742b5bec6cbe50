"""Reads a pause afresh from its source, with all that a person needs to decide it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pausedesk.connections.interface import Connection
from pausedesk.desk.open_pauses import OpenPauses, escalation_of
from pausedesk.desk.voting import forbidden, may_be_running, objection, warnings
from pausedesk.errors import BadInput
from pausedesk.formats import Approval, Format, format_of, state_parts
from pausedesk.formats.cards import Card, Offer
from pausedesk.graphs.subgraphs import Graph
from pausedesk.models.data import UNKNOWN
from pausedesk.models.decisions import Decision, Reply, Requirement, Vote
from pausedesk.models.inbox import Claim, fresh_json
from pausedesk.models.people import Person, same_name
from pausedesk.models.threads import Pause, PauseStatus, Thread
from pausedesk.plugin import Facts, Rulebook
from pausedesk.rules.access import OPERATOR, Access
from pausedesk.threads.isolation import isolated
from pausedesk.threads.state import StateReader


@dataclass(frozen=True, kw_only=True)
class Review:
    """All that a person needs to decide one pause. Every value in it is masked."""

    pause: Pause
    question: Format
    card: Card
    source: str
    graph: str | None
    owner: str | None
    team: str | None
    requirement: Requirement
    claim: Claim | None
    decision: Decision | None
    """The latest: one that stands, or one that failed and left the pause open."""
    facts: Facts | None
    """What the plug-in of its graph knows of it now."""
    warnings: list[str]
    may_be_running: str | None
    """Why deciding needs the override, if it does."""
    cannot_act: str | None
    cannot_approve: str | None
    others: list[str]
    """Those of the people asked about who could approve it now."""
    places: list["Place"]
    """The way from the parent graph down to the pause, if that was asked for."""

    def as_json(self) -> dict[str, Any]:
        card, terms = self.card, self.requirement
        counts = {"votes": len(card.votes), "votes_needed": card.votes_needed}
        return fresh_json(self.pause, source=self.source, graph=self.graph, due_at=card.due_at, **counts) | {
            "may_be_running": self.may_be_running,
            **{key: getattr(card.headline, key) for key in ("title", "amount", "currency", "risk")},
            "parts": [*map(vars, card.parts)],
            "actions": [offer.as_json() for offer in card.offers if not (self.decision and self.decision.stands)],
            "who_may_decide": {"text": card.who_can, "roles": terms.roles, "team": self.team, "barred": terms.barred},
            "claimed_by": self.claim and self.claim.holder,
            "voted": [{key: value for key, value in vars(vote).items() if key != "roles"} for vote in card.votes],
        }


@dataclass(frozen=True, kw_only=True)
class Place:
    """One level of the way to a pause."""

    node: str
    checkpoint_ns: str
    state: dict[str, object]
    graph: Graph | None


@dataclass(frozen=True)
class Reviews:
    access: Access
    pauses: OpenPauses
    states: StateReader
    rulebook: Rulebook
    connection: Connection

    def of_threads(self, thread_ids: Collection[str]) -> dict[str, tuple[PauseStatus, Callable[[], Pause]]]:
        """By id, the status of each open pause, and what gives it as it is shown. The caller checks access."""
        found = self.pauses.each(list(thread_ids))
        return {pause.id: (pause.status, partial(self._shown, thread, pause)) for thread, pause in found}

    def review(self, who: Person, pause_id: str, *, among: Sequence[Person] = (), places: bool = False) -> Review:
        found = self.pauses.find(self.access.require(who, "read"), pause_id)
        thread, pause, decision = found.thread, found.pause, found.decision
        requirement, claim = self.rulebook.requirement(thread, found.question), found.claim
        votes = self.rulebook.counting(thread, found.question, found.votes)
        shown = self._shown(thread, pause)
        misfit, other_desk = found.question.misfit, self.pauses.custody.objection()
        refusal = other_desk or objection(self.access, who, pause, requirement, claim)
        able = (
            person.name
            for person in (() if misfit or other_desk else among)
            if not (
                objection(self.access, person, pause, requirement, claim) or _has_no_say(person, requirement, votes)
            )
            and self.pauses.sees(self.access.require(person, "read"), thread, pause)
        )
        question, head = format_of(shown), self.rulebook.headline(thread, shown, votes)
        facts, doubts = self.rulebook.facts(thread, found.question), warnings(self.connection, thread, pause)
        doubts += (
            f"The rule “{rule.name}” may forbid this, but the desk cannot tell: a name or a value is missing, or is "
            f"written otherwise, as a number in quotes is. The rule says: {rule.reject}"
            for rule in self.rulebook.policy.rules
            if rule.reject and rule.name in requirement.sources and not requirement.rejection
        )
        named = state_parts(shown)
        # A key that only a loaded graph could rebuild reads as unknown.
        has_state = all(part.kind != "missing" and part.value != UNKNOWN for part in named)
        is_in_doubt = doubts or decision or other_desk or pause.obstacle or may_be_running(thread)
        is_as_asked = all(_agrees_with_approving(found.question, vote) for vote in votes)
        # The operator looks on everyone's behalf.
        is_closed = other_desk or pause.obstacle or (refusal and who is not OPERATOR)
        card = Card(
            headline=head,
            parts=named + self.rulebook.parts(thread, question, head, facts),
            offers=[] if is_closed else _offers(question, who, requirement, votes),
            is_whole=question.is_whole and is_as_asked and not is_in_doubt and has_state,
            votes=thread.shown(votes),
            votes_needed=requirement.approvers,
            who_can="" if misfit or other_desk else self._who_can(thread, pause, requirement, claim),
            due_at=requirement.due_at(pause),
        )
        return Review(
            pause=shown,
            question=question,
            card=card,
            source=thread.source,
            graph=thread.graph,
            owner=thread.owner,
            team=thread.team,
            requirement=requirement,
            claim=claim,
            decision=thread.shown(decision),
            facts=facts,
            warnings=doubts,
            may_be_running=may_be_running(thread),
            cannot_act=thread.shown(str(refusal)) if refusal else None,
            cannot_approve=thread.shown(misfit) if misfit else _has_no_say(who, requirement, votes),
            others=[name for name in able if name != who.name],
            places=self._places(thread, pause, shown) if places else [],
        )

    def _who_can(self, thread: Thread, pause: Pause, requirement: Requirement, claim: Claim | None) -> str:
        if pause.obstacle:
            return "Nobody can decide it here until that is mended."
        escalation = ""
        if requirement.escalate_to and requirement.deadline:
            anyone = f"anyone with the role {requirement.escalate_to}{', in any team,' * bool(thread.team)}"
            if escalation_of(self.rulebook, thread, pause):
                escalation = f" It is overdue, so {anyone} may also decide it."
            elif requirement.on_deadline == "escalate" and pause.kind in ("question", "breakpoint"):
                escalation = f" After the deadline, {anyone} may also decide it."
        if claim:
            return f"It is kept for {claim.holder}, until they or an admin release the claim.{escalation}"
        roles = " and ".join(requirement.roles) or " or ".join(
            self.access.holders("retry" if pause.is_plain_failure else "decide")
        )
        people = f"{requirement.approvers} different people" if requirement.approvers > 1 else "someone"
        team = f" in the team {thread.team}" if thread.team else ""
        barred = f", other than {' and '.join(requirement.barred)}" if requirement.barred else ""
        return f"It needs {people}{team} with the role {roles}{barred}.{escalation}"

    def _places(self, thread: Thread, pause: Pause, shown: Pause) -> list[Place]:
        ways = [pause.levels[: depth + 1] for depth in range(len(pause.levels))]
        own = [shown.state] if ways and pause.given_graph_state and shown.id == pause.id else []
        states = [*thread.shown([self.states.state(thread, way) for way in ways[: len(ways) - len(own)]]), *own]
        return [
            Place(
                node=way[-1].node,
                checkpoint_ns=way[-1].checkpoint_ns,
                state=state,
                graph=self.states.graph(thread, way),
            )
            for way, state in zip(ways, states, strict=True)
        ]

    def _shown(self, thread: Thread, pause: Pause) -> Pause:
        with isolated(thread):
            return thread.shown(self.states.completed(thread, pause))
        return thread.pauses[0]


def _offers(question: Format, who: Person, requirement: Requirement, votes: Sequence[Vote]) -> list[Offer]:
    """Whoever has voted can still lower the amount."""
    may_approve, may_lower = not _has_no_say(who, requirement, votes), who.name not in requirement.barred
    # An edit can take a call out of what a rule rejects.
    others = ("edit", "respond", "calls") if requirement.rejection else ("less",) * may_lower
    return [it for it in question.offers() if may_approve or it.says_no or it.action in others]


def _agrees_with_approving(question: Format, vote: Vote) -> bool:
    """An edit or a typed answer is more than the parts show. A lowered amount is in the headline."""
    with suppress(BadInput):
        return isinstance(question, Approval) or question.ballot(Reply(action="approve")).answer == vote.answer
    return False


def _has_no_say(who: Person, requirement: Requirement, votes: Sequence[Vote]) -> str | None:
    """Why this person's approval would not count, if it would not."""
    if requirement.rejection:
        return forbidden(requirement)
    if who.name in requirement.barred:
        return "You made this request, so others must approve it"
    return "You have voted on this" if any(same_name(vote.voter) == who.name for vote in votes) else None
