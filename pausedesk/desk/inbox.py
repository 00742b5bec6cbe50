"""Reading pauses: lists come from the index, and a review from the checkpoint store."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from pausedesk.desk.parts import Parts, covers
from pausedesk.desk.voting import objection, refund_of, warnings
from pausedesk.errors import NotFound
from pausedesk.formats import Format, format_of
from pausedesk.graphs.anatomy import Graph
from pausedesk.models.decisions import AuditEntry, Decision, Requirement, Vote
from pausedesk.models.inbox import Claim, Headline, Listed, Page, PauseQuery
from pausedesk.models.people import Person
from pausedesk.models.refunds import Balance
from pausedesk.models.threads import Pause, PauseStatus
from pausedesk.store.audit import AuditQuery
from pausedesk.store.database import storable
from pausedesk.store.listing import Totals
from pausedesk.summaries import headline, masked

FRESH_BATCH = 200


@dataclass(frozen=True, kw_only=True)
class Review:
    """All that a person needs to decide one pause. Every value in it is masked."""

    pause: Pause
    question: Format
    headline: Headline
    graph: str | None
    owner: str | None
    team: str | None
    requirement: Requirement
    due_at: datetime | None
    votes: list[Vote]
    claim: Claim | None
    decision: Decision | None
    """The latest: one that stands, or one that failed and left the pause open."""
    balance: Balance | None
    """The payment as it is now, if this is a refund."""
    warnings: list[str]
    cannot_act: str | None
    cannot_approve: str | None


@dataclass(frozen=True, kw_only=True)
class Place:
    """One level of the way to a pause."""

    node: str
    checkpoint_ns: str
    state: dict[str, object]
    graph: Graph | None


@dataclass(frozen=True, kw_only=True)
class Inbox:
    parts: Parts

    def page(self, who: Person, query: PauseQuery) -> Page[Listed]:
        return self.parts.listing.page(query, self.parts.access.require(who, "read"))

    def totals(self, who: Person, query: PauseQuery) -> Totals:
        return self.parts.listing.totals(query, self.parts.access.require(who, "read"))

    def fresh(self, who: Person, statuses: tuple[PauseStatus, ...]) -> Iterator[tuple[Listed, Pause]]:
        """The pauses that nobody has refused, oldest first, each read again from the store and not cut."""
        parts = self.parts
        query = PauseQuery(lanes=("waiting", "trouble", "decided"), statuses=statuses, limit=FRESH_BATCH)
        while True:
            page = self.page(who, query)
            read = parts.survey.read(list({item.thread_id for item in page.items}))
            threads = {thread.id: parts.survey.with_work(thread) for thread in read}
            for item in page.items:
                thread = threads.get(item.thread_id)
                if thread and (pause := thread.pause(item.id)) and not parts.is_refused(pause):
                    yield item, masked(parts.survey.completed(thread, pause), parts.mask)
            if page.next is None:
                return
            query = replace(query, after=page.next)

    def review(self, who: Person, pause_id: str) -> Review:
        parts = self.parts
        thread, pause = parts.pause(parts.access.require(who, "read"), pause_id)
        question = format_of(pause)
        requirement = parts.settings.policy.requirement(question, thread)
        shown = masked(parts.survey.completed(thread, pause), parts.mask)
        claim, decision = parts.decisions.claim(pause.id), parts.decisions.latest(pause.id)
        refund = refund_of(parts, question)
        refusal = objection(parts, who, pause, requirement, claim)
        return Review(
            pause=shown,
            question=format_of(shown),
            headline=headline(shown),
            graph=thread.graph,
            owner=thread.owner,
            team=thread.team,
            requirement=requirement,
            due_at=pause.since + requirement.deadline if requirement.deadline else None,
            votes=[
                replace(vote, answer=parts.mask(vote.answer, beside=pause.value))
                for vote in parts.decisions.votes(pause.id)
            ],
            claim=claim,
            decision=decision and self._masked(decision),
            balance=parts.ledger.balance(refund) if refund else None,
            warnings=warnings(parts, thread, pause),
            cannot_act=str(refusal) if refusal else None,
            cannot_approve="You made this request, so others must approve it"
            if who.name in requirement.barred
            else None,
        )

    def places(self, who: Person, pause_id: str) -> list[Place]:
        """The way from the parent graph down to the pause."""
        parts = self.parts
        thread, pause = parts.pause(parts.access.require(who, "read"), pause_id)
        attached = parts.registry.graphs.get(thread.graph or "")
        ways = [pause.levels[: depth + 1] for depth in range(len(pause.levels))]
        states = parts.mask([parts.survey.state(thread, way) for way in ways], beside=pause.value)
        return [
            Place(
                node=way[-1].node,
                checkpoint_ns=way[-1].checkpoint_ns,
                state=state,
                graph=attached.shape.at(way) if attached else None,
            )
            for way, state in zip(ways, states, strict=True)
        ]

    def comments(self, who: Person, pause_id: str) -> list[AuditEntry]:
        query = AuditQuery(pause_id=storable(pause_id), actions=("comment",))
        return list(self.parts.audit.entries(query, self.parts.access.require(who, "read")))

    def decision(self, who: Person, pause_id: str) -> Decision:
        """The latest decision on a pause, whether or not the pause is still open."""
        scope = self.parts.access.require(who, "read")
        decision = self.parts.decisions.latest(storable(pause_id))
        if decision is None or not covers(scope, decision):
            raise NotFound("This pause has no decision")
        return self._masked(decision)

    def decided(self, who: Person, *, search: str = "", limit: int = 50, offset: int = 0) -> Page[Decision]:
        page = self.parts.decisions.page(
            self.parts.access.require(who, "read"), search=search, limit=limit, offset=offset
        )
        return replace(page, items=[self._masked(decision) for decision in page.items])

    def outcome(self, who: Person, thread_id: str) -> str:
        """Where a thread stands, in a sentence."""
        thread = self.parts.thread(who, thread_id)
        if thread.pauses:
            pause = masked(thread.pauses[0], self.parts.mask)
            place = "/".join(pause.path)
            return f"Failed at {place}: {pause.error}" if pause.error else f"Now {pause.status} at {place}"
        summary = self.parts.mask(thread.values).get("final_summary")
        return summary if isinstance(summary, str) and thread.status == "done" else f"The thread is {thread.status}"

    def result(self, who: Person, decision: Decision) -> str:
        """An applied decision, and where its thread stands now."""
        outcome = self.outcome(who, decision.thread_id)
        return outcome if decision.summary in outcome.lower() else f"{decision.summary}. {outcome}"

    def _masked(self, decision: Decision) -> Decision:
        return replace(decision, answer=self.parts.mask(decision.answer))
