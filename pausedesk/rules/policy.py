"""Who must approve what, and by when. Pure."""

from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, Protocol

from pydantic import Field, field_validator

from pausedesk.errors import BadInput
from pausedesk.formats import Approval, Buttons, Format
from pausedesk.models import money
from pausedesk.models.data import digest
from pausedesk.models.decisions import Requirement
from pausedesk.models.people import same_name
from pausedesk.rules.matching import Rule
from pausedesk.rules.subjects import approvable, rejectable, subjects
from pausedesk.rules.terms import Duration, NamedTerms, Section, Terms, Tier

_STANDARD = (Tier(up_to=Decimal(25), approvers=0), Tier(up_to=Decimal(1000), approvers=1), Tier(approvers=2))
_YUAN = (Tier(up_to=Decimal(200), approvers=0), Tier(up_to=Decimal(8000), approvers=1), Tier(approvers=2))
_NO_TIER = Tier(approvers=2)


class Whose(Protocol):
    """A thread, or the record of one."""

    @property
    def source(self) -> str: ...

    @property
    def graph(self) -> str | None: ...

    @property
    def owner(self) -> str | None: ...


class Policy(Section):
    tiers: dict[str, tuple[Tier, ...]] = Field(default={}, validate_default=True)
    rules: tuple[Rule, ...] = ()
    claims_last: Duration = timedelta(minutes=15)

    @field_validator("tiers")
    @classmethod
    def _check_tiers(cls, given: dict[str, tuple[Tier, ...]]) -> dict[str, tuple[Tier, ...]]:
        tiers = {currency.upper(): steps for currency, steps in given.items()}
        for currency, steps in tiers.items():
            try:
                money.exponent(currency)
                limits = [money.to_minor(step.up_to, currency) for step in steps if step.up_to is not None]
            except BadInput as error:
                raise ValueError(f"{currency}: {error}") from None
            if limits != sorted(set(limits)) or any(step.up_to is None for step in steps[:-1]):
                raise ValueError(f"{currency}: up_to must rise from tier to tier, and only the last may leave it out")
            if any(step.approvers == 0 and step.up_to is None for step in steps):
                raise ValueError(f"{currency}: a tier with no approvers needs an up_to")
        return dict.fromkeys(("GBP", "EUR", "USD"), _STANDARD) | {"CNY": _YUAN} | tiers

    @field_validator("rules")
    @classmethod
    def _check_rules(cls, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        names = [rule.name for rule in rules]
        if twice := next((rule.name for rule in rules if rule.automatic and names.count(rule.name) > 1), None):
            raise ValueError(f"an automatic rule is suspended by its name, and two rules are named {twice!r}")
        return rules

    @cached_property
    def digest(self) -> str:
        return digest(self.model_dump(mode="json"))

    @property
    def roles(self) -> frozenset[str]:
        """The roles that the policy names."""
        terms = [*self.rules, *(tier for steps in self.tiers.values() for tier in steps)]
        return frozenset(role for item in terms for role in (item.role, item.escalate_to) if role)

    def tier(self, currency: str, amount: int, *, flagged: bool) -> tuple[str, Tier]:
        """The name and the tier of an amount. A flagged request skips the tiers that need no approver."""
        steps = self.tiers.get(currency, ())
        for step in steps:
            if step.up_to is not None and money.to_major(amount, currency) <= step.up_to:
                if step.approvers or not flagged:
                    return f"{currency} up to {step.up_to:,}", step
            elif step.up_to is None and len(steps) == 1:
                return f"{currency}, any amount", step
        if not steps:
            return f"{currency}, no tiers", _NO_TIER
        highest = max(step.up_to for step in steps if step.up_to is not None)
        return f"{currency} above {highest:,}", steps[-1] if steps[-1].up_to is None else _NO_TIER

    def named_tiers(self) -> dict[str, Tier]:
        """Every tier that an amount in a listed currency can fall in, by the name that its decisions carry."""
        found = []
        for currency, steps in self.tiers.items():
            limits = [money.to_minor(step.up_to, currency) for step in steps if step.up_to is not None]
            found += [self.tier(currency, amount, flagged=False) for amount in (*limits, max(limits, default=0) + 1)]
        return dict(found)

    def requirement(self, question: Format, thread: Whose, answer: Any = None, own: NamedTerms = ()) -> Requirement:
        """The strictest of the rules that apply and of the graph's `own` terms.

        With an answer, the rules are also matched against the tool calls that it edits.
        """
        pause = question.pause
        if pause.is_plain_failure:
            return Requirement(policy_digest=self.digest)
        if rule := self.rejecting(question, thread.source, thread.graph, answer):
            return Requirement(sources=(rule.name,), policy_digest=self.digest, rejection=rule.reject)
        about = subjects(question, answer) if any(rule.reads_the_question for rule in self.rules) else []
        terms: list[tuple[str, Terms]] = [
            (rule.name, rule)
            for rule in self.rules
            if not rule.automatic and rule.is_for(thread.source) and rule.matches(thread.graph, pause.path, about)
        ]
        approving = [] if own or terms else self._approving(question, thread)
        terms += [(rule.name, rule) for rule in approving]
        requesters = [thread.owner] if terms else []
        approvers = 1
        if isinstance(question, Approval):
            request, approvers = question.request, question.request.approvers
            if request.requested_by:
                requesters = [request.requested_by, thread.owner]
        terms = [*own, *terms]
        timed = [item for _, item in terms if item.deadline]
        # A pause has only one deadline. One that rejects wins over any that escalates, even an earlier one.
        soonest = min(timed, key=lambda item: (item.on_deadline != "reject", item.deadline), default=_NO_TIER)
        return Requirement(
            sources=tuple(name for name, _ in terms),
            approvers=max([approvers, *(item.approvers for _, item in terms)]),
            roles=tuple(sorted({item.role for _, item in terms if item.role})),
            barred=tuple(sorted({same_name(name) for name in requesters if name})),
            deadline=soonest.deadline,
            on_deadline=soonest.on_deadline,
            escalate_to=soonest.escalate_to,
            policy_digest=self.digest,
            automatic=tuple(rule.name for rule in approving),
            sampled=bool(approving) and _lot(pause.id) < max(rule.sample for rule in approving),
        )

    def rejecting(self, question: Format, source: str, graph: str | None, answer: Any = None) -> Rule | None:
        """One that only may apply is like any stricter rule: it leaves the pause to people."""
        rules = [rule for rule in self.rules if rule.reject and rule.is_for(source)]
        about, path = rejectable(question, answer) if rules else [], question.pause.path
        return next((rule for rule in rules if any(rule.surely_covers(graph, path, it) for it in about)), None)

    def _approving(self, question: Format, thread: Whose) -> list[Rule]:
        """The automatic rules that together cover all of the question, or none."""
        if not (rules := [rule for rule in self.rules if rule.automatic and rule.is_for(thread.source)]):
            return []
        if isinstance(question, Buttons):
            # Giving a question buttons must not bring it under a rule that was written for a graph's other pauses.
            rules = [rule for rule in rules if rule.node and not rule.only]
        covering = [
            [r for r in rules if r.surely_covers(thread.graph, question.pause.path, each)]
            for each in approvable(question)
        ]
        # Forty calls that are each within the bounds are not what those bounds were drawn from.
        repeated = [rule for rule in rules if rule.only and sum(rule in found for found in covering) > 1]
        covering = [[rule for rule in found if rule not in repeated] for found in covering]
        return [rule for rule in rules if any(rule in found for found in covering)] if all(covering) else []


def _lot(pause_id: str) -> float:
    """From 0 up to 1, and the same in every process."""
    return int(digest(["sample", pause_id])[:12], 16) / 16**12
