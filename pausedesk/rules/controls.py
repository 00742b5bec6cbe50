"""The settings that say who decides and what they see, and the strictest of several processes' versions. Pure."""

from collections.abc import Sequence
from decimal import Decimal

from pausedesk.models import money
from pausedesk.models.data import canonical
from pausedesk.models.people import same_name
from pausedesk.rules.policy import Policy
from pausedesk.rules.terms import Section, Tier


class Membership(Section):
    roles: frozenset[str] = frozenset()
    teams: frozenset[str] = frozenset()


class Controls(Section):
    policy: Policy
    people: dict[str, Membership]
    groups: dict[str, Membership]
    mask: tuple[str, ...]

    def with_people(self, more: dict[str, Membership]) -> "Controls":
        """Someone who is in both has the roles and teams of both."""
        people = dict(self.people)
        for name, held in more.items():
            own = people.get(name, held)
            people[name] = Membership(roles=own.roles | held.roles, teams=own.teams | held.teams)
        return self.model_copy(update={"people": people})

    def differences(self, other: "Controls") -> list[str]:
        return [key for key in Controls.model_fields if getattr(self, key) != getattr(other, key)]


def strictest(versions: Sequence[Controls]) -> Controls:
    """What allows nothing that any of them forbids. The order of the versions makes no difference."""
    if all(version == versions[0] for version in versions):
        return versions[0]
    return Controls(
        policy=_strictest_policy(sorted((version.policy for version in versions), key=lambda each: each.digest)),
        people=_shared([{same_name(name): held for name, held in version.people.items()} for version in versions]),
        groups=_shared([version.groups for version in versions]),
        mask=tuple(sorted({key for version in versions for key in version.mask})),
    )


def _shared(tables: list[dict[str, Membership]]) -> dict[str, Membership]:
    return {
        name: Membership(
            roles=frozenset.intersection(*(table[name].roles for table in tables)),
            teams=frozenset.intersection(*(table[name].teams for table in tables)),
        )
        for name in tables[0]
        if all(name in table for table in tables)
    }


def _strictest_policy(policies: list[Policy]) -> Policy:
    if all(policy == policies[0] for policy in policies):
        return policies[0]
    rules = {}
    for rule in (rule for policy in policies for rule in policy.rules):
        is_agreed = all(rule in policy.rules for policy in policies)
        if is_agreed or not rule.automatic:
            # An escalation lets more people decide.
            kept = rule if is_agreed else rule.model_copy(update={"escalate_to": None})
            rules[canonical(kept.model_dump(mode="json"))] = kept
    currencies = sorted({currency for policy in policies for currency in policy.tiers})
    return Policy(
        rules=tuple(rules.values()),
        tiers={currency: _strictest_tiers(policies, currency) for currency in currencies},
        claims_last=max(policy.claims_last for policy in policies),
    )


def _strictest_tiers(policies: list[Policy], currency: str) -> tuple[Tier, ...]:
    """A tier for each range of amounts in which none of the policies changes its terms."""
    limits = sorted({t.up_to for policy in policies for t in policy.tiers.get(currency, ()) if t.up_to is not None})
    amounts = [money.to_minor(limit, currency) for limit in limits]

    def tier(up_to: Decimal | None, amount: int) -> Tier:
        found = [policy.tier(currency, amount, flagged=False)[1] for policy in policies]
        # A flagged request skips the automatic tiers, and gets the terms of a higher one.
        asked = [policy.tier(currency, amount, flagged=True)[1] for policy in policies]
        found = asked if any(each.approvers for each in found) else found
        most = max(found, key=lambda each: each.approvers)
        # Nobody has a role with such a joined name, so where the roles differ, nobody decides until they agree.
        role = " and ".join(sorted({each.role for each in found if each.role})) or None
        escalate_to = most.escalate_to if len({each.escalate_to for each in found}) == 1 else None
        return most.model_copy(update={"up_to": up_to, "role": role, "escalate_to": escalate_to})

    return tuple(map(tier, [*limits, None], [*amounts, max(amounts, default=0) + 1]))
