"""Who may do what, by the settings."""

from pausedesk.models.refunds import PERMISSION
from pausedesk.rules.access import Access
from pausedesk.settings import Settings


def access_for(settings: Settings) -> Access:
    policy = settings.policy
    terms = [*policy.rules, *(tier for tiers in policy.tiers.values() for tier in tiers)]
    escalation_roles = frozenset(each.escalate_to for each in terms if each.escalate_to)
    return Access(
        policy.roles, escalation_roles, {PERMISSION: ("reviewer", "developer")} if settings.has_refunds else {}
    )
