"""Deciding several pauses at once: first a plan of what each vote would do, and then exactly that plan."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from pausedesk.desk.sources import Sources
from pausedesk.errors import BadInput, DeskError, Refused, Sentence
from pausedesk.models.data import cut, digest
from pausedesk.models.decisions import Action, Reply
from pausedesk.models.inbox import Headline
from pausedesk.models.money import to_major
from pausedesk.models.people import Person, Scope, covers
from pausedesk.plugin import Rulebook
from pausedesk.rules.access import Access

MAX_BULK = 500

Fate = Literal["decided", "counted", "refused"]


@dataclass(frozen=True, kw_only=True)
class PlannedVote:
    """One pause of a plan, or of its result."""

    pause_id: str
    source: str = ""
    headline: Headline
    """Its amount is what approving means now, which an earlier vote may have lowered."""
    fate: Fate
    why: str = ""


@dataclass(frozen=True, kw_only=True)
class Group:
    """The steps that share a fate."""

    steps: list[PlannedVote]
    amounts: dict[str, int]
    """Per currency, in minor units."""


@dataclass(frozen=True)
class Bulk:
    access: Access
    sources: Sources
    rulebook: Rulebook

    def plan(self, who: Person, pause_ids: Sequence[str], action: Action) -> list[PlannedVote]:
        """What this person's vote would do to each pause, under its own policy. Nothing is recorded."""
        scope = self.access.require(who, "read")
        _check_size(pause_ids)
        return [self._step(who, scope, pause_id, action) for pause_id in dict.fromkeys(pause_ids)]

    def decide(self, who: Person, plan: Sequence[PlannedVote], reply: Reply) -> list[PlannedVote]:
        """Vote as planned, and say what became of each step. With `reply.key`, a repeat gives the first result."""
        self.access.require(who, "read")
        _check_size(plan)
        if reply.action == "reject" and not reply.reason.strip():
            raise BadInput("Give a reason for rejecting")
        return [step if step.fate == "refused" else self._vote(who, step, reply) for step in plan]

    def _step(self, who: Person, scope: Scope | None, pause_id: str, action: Action) -> PlannedVote:
        head = Headline(title=f"Request {cut(pause_id, 24)}")
        try:
            source = self.sources.of_pause(who, pause_id)
        except DeskError as error:
            return PlannedVote(pause_id=pause_id, headline=head, fate="refused", why=str(error))
        step = partial(PlannedVote, pause_id=pause_id, source=source.name)
        try:
            found = source.pauses.find(scope, pause_id)
            votes = self.rulebook.counting(found.thread, found.question, found.votes)
            head = self.rulebook.headline(found.thread, found.thread.shown(found.pause), votes)
            # The reason for rejecting is typed after the plan is seen.
            reply = agreeing(Reply(action=action, reason="…" if action == "reject" else ""), head)
            checked = source.voting.check(who, found, reply)
        except DeskError as refusal:
            if (
                isinstance(refusal, Refused)
                and (decision := source.results.tables.decisions.latest(pause_id))
                and covers(scope, decision)
            ):
                decision = source.results.latest(who, pause_id)
                head = Headline(title=decision.title, amount=decision.amount, currency=decision.currency)
            why: str = Sentence("It needs an answer of its own. " * isinstance(refusal, BadInput), str(refusal))
            return step(headline=head, fate="refused", why=why)
        if checked.decides:
            return step(headline=head, fate="decided")
        why = f"Vote {checked.number} of {checked.requirement.approvers}"
        return step(headline=head, fate="counted", why=why)

    def _vote(self, who: Person, step: PlannedVote, reply: Reply) -> PlannedVote:
        key = reply.key and digest([reply.key, step.pause_id])
        reply = replace(agreeing(reply, step.headline), key=key, may_decide=step.fate == "decided")
        try:
            tally = self.sources.of_pause(who, step.pause_id).voting.vote(who, step.pause_id, reply)
        except DeskError as error:
            # Even after an outage, the person must learn which of the votes before it were recorded.
            return replace(step, fate="refused", why=str(error))
        if tally.decision:
            return replace(step, fate="decided", why=tally.decision.summary)
        return replace(step, fate="counted", why=tally.summary)


def groups(steps: Iterable[PlannedVote]) -> dict[Fate, Group]:
    found: dict[Fate, list[PlannedVote]] = {"decided": [], "counted": [], "refused": []}
    for step in steps:
        found[step.fate].append(step)
    return {fate: Group(steps=own, amounts=_amounts(step.headline for step in own)) for fate, own in found.items()}


def _amounts(headlines: Iterable[Headline]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for head in headlines:
        if head.amount and head.currency:
            totals[head.currency] += head.amount
    return dict(sorted(totals.items()))


def agreeing(reply: Reply, shown: Headline) -> Reply:
    """The reply for one pause. An approval is of the amount that was shown, and never voids another person's vote."""
    if reply.action != "approve":
        return reply
    if not (shown.amount and shown.currency):
        return replace(reply, agrees=True)
    return replace(reply, agrees=True, amount=str(to_major(shown.amount, shown.currency)))


def _check_size(items: Sequence[object]) -> None:
    if len(items) > MAX_BULK:
        raise BadInput(f"Decide at most {MAX_BULK} pauses at once")
