"""Tries a proposed policy on the decided cases of a period, with the code that enforces policy. It changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal
from urllib.parse import urlencode

from pausedesk.errors import BadInput
from pausedesk.formats import Approval, format_of, headline
from pausedesk.formats.base import Departure, Format
from pausedesk.history.record import Record
from pausedesk.models.cases import Case
from pausedesk.models.decisions import SAYS_NO, Edits, Requirement
from pausedesk.models.money import to_major
from pausedesk.models.people import Person
from pausedesk.models.threads import Shows
from pausedesk.plugin import Rulebook
from pausedesk.rules.masking import Mask, hides_money
from pausedesk.rules.matching import Rule, leaves
from pausedesk.rules.policy import Policy
from pausedesk.store.desk.insights import Period

_COMPARED = ("reviews", "roles", "deadline", "on_deadline", "escalate_to", "rejection")


@dataclass(frozen=True, kw_only=True)
class Miss:
    """A case that the policy would have approved and a person did not, or would have rejected and that went ahead."""

    thread_id: str
    title: str
    """What was asked for, and so would have run."""
    would_be: Literal["approved", "rejected"]
    departure: Departure | Literal["approved"]
    edits: Edits
    decided_by: list[str]
    reason: str
    approved_by: str
    """The rule or tier that would have decided."""
    amount: Decimal | None
    """What would have gone out beyond what people approved, in major units."""
    currency: str | None
    decided_at: datetime
    link: str
    source: str


@dataclass
class Summary:
    cases: int = 0
    unjudged: int = 0
    changed: int = 0
    """How many would have had other terms."""
    misses: int = 0
    """How many it would have approved, and a person did not."""
    blocked: int = 0
    """How many it would have rejected, and went ahead."""
    amounts: defaultdict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    """The misses' amounts, by currency."""
    groups: defaultdict[tuple[str, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By the terms' names under the policy in force and under the proposed one."""
    idle: set[str] = field(default_factory=set)
    """The new rules, and the currencies with new tiers, that applied to no case."""

    def gaps(self, untried: list[str]) -> list[str]:
        """Sentences that name the parts of a proposal of which the figures say nothing."""
        named = {"Applied to no case, so their risk is unknown": self.idle, "Not part of the trial": untried}
        return [f"{why}: {', '.join(sorted(names))}." for why, names in named.items() if names]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The largest change first."""
        rows: list[dict[str, Any]] = [
            {"was": was, "becomes": becomes, **counts, "change": counts["reviews_after"] - counts["reviews_before"]}
            for (was, becomes), counts in sorted(self.groups.items())
        ]
        return sorted(rows, key=lambda row: -abs(row["change"]))

    @property
    def saved(self) -> int:
        return sum(max(counts["reviews_before"] - counts["reviews_after"], 0) for counts in self.groups.values())

    @property
    def added(self) -> int:
        return sum(max(counts["reviews_after"] - counts["reviews_before"], 0) for counts in self.groups.values())


@dataclass(frozen=True)
class Replays:
    record: Record
    rulebook: Rulebook
    mask: Mask
    url: str

    def replay(self, who: Person, policy: Policy, period: Period) -> tuple[Iterator[Miss], Summary]:
        """The summary fills up as the misses are read, and is complete after the last."""
        found, in_force = self.record.cases(who, period, unasked=True), self.rulebook.policy
        rules = [rule for rule in policy.rules if rule not in in_force.rules]
        # Counts would give away a hidden value to anyone who tried enough bounds.
        for rule in rules:
            if hidden := next(_hidden(rule, self.mask), None):
                raise BadInput(f"The rule “{rule.name}” looks at {hidden}, which is masked, so it cannot be tried")
        currencies = {code for code, tiers in policy.tiers.items() if tiers != in_force.tiers.get(code)}
        summary = Summary(idle=currencies | {rule.name for rule in rules})
        rulebook = replace(self.rulebook, policy=policy)
        missed = self.record.with_masks(case for case in found if _is_missed(case, self.rulebook, rulebook, summary))
        return (self._miss(case, shown, rulebook, summary) for case, shown in missed), summary

    def _miss(self, case: Case, shown: Shows, rulebook: Rulebook, summary: Summary) -> Miss:
        question, amount, currency = format_of(case.pause), None, None
        is_blocked = bool((terms := rulebook.replayed(case, question)).rejection)
        if isinstance(question, Approval) and question.request.currency and not (hides_money(shown) or is_blocked):
            currency = question.request.currency
            amount = to_major((question.request.amount or 0) - (case.answer["amount"] or 0), currency)
            summary.amounts[currency] += amount
        summary.misses += not is_blocked
        summary.blocked += is_blocked
        place = {"id": case.thread_id, "at": case.pause.checkpoint_id, "source": case.source}
        return Miss(
            source=case.source,
            thread_id=case.thread_id,
            title=headline(shown(case.pause)).title,
            would_be="rejected" if is_blocked else "approved",
            departure=next(
                filter(None, question.departures(case.answer)), "answered" if case.verdict == "answer" else "approved"
            ),
            edits=shown(question.edits(case.answer)),
            decided_by=case.decided_by,
            reason=shown(case.reason),
            approved_by=_name(terms),
            amount=amount,
            currency=currency,
            decided_at=case.decided_at,
            link=f"{self.url}/thread?{urlencode(place)}",
        )


def _hidden(rule: Rule, mask: Mask) -> Iterator[str]:
    """The rule's fields that lead to a masked key, or that it compares with a table which has one."""
    if rule.currency and "currency" in mask.keys:
        yield "currency"
    for each in rule.conditions:
        tables = [item for choices in each.choices for item in choices]
        named = {str(key).casefold() for keys, _ in leaves(tables, each.steps) for key in keys}
        yield from sorted(key for key in named if mask.keys & {key, key.removesuffix("s")})


def _terms(case: Case, question: Format, rulebook: Rulebook) -> Requirement:
    terms = rulebook.replayed(case, question)
    # An edit can fall under stricter rules than its question, but only if a person is asked.
    is_edited = terms.reviews and question.edits(case.answer)
    return rulebook.requirement(case, question, case.answer) if is_edited else terms


def _is_missed(case: Case, in_force: Rulebook, proposed: Rulebook, summary: Summary) -> bool:
    """It also counts the case."""
    summary.cases += 1
    if not case.is_whole:
        summary.unjudged += 1
        return False
    question = format_of(case.pause)
    before, after = (_terms(case, question, each) for each in (in_force, proposed))
    # A tier's name starts with its currency.
    summary.idle -= {*after.sources, *(name[:3] for name in after.sources)}
    # One "no" ends a request, however many approvers it needs.
    reviews = [
        min(each.reviews, 1) if case.verdict in ("reject", "refuse") else each.reviews for each in (before, after)
    ]
    counts = summary.groups[_name(before), _name(after)]
    counts["cases"] += 1
    counts["reviews_before"] += reviews[0]
    counts["reviews_after"] += reviews[1]
    summary.changed += any(getattr(before, key) != getattr(after, key) for key in _COMPARED)
    if after.rejection and proposed.replayed(case, question).rejection:
        return case.verdict not in SAYS_NO
    return not (after.reviews or after.rejection) and case.is_peoples and any(question.departures(case.answer))


def _name(terms: Requirement) -> str:
    return ", ".join(terms.sources) or "default"
