"""Who may do what, by the settings."""

from pausedesk.models.refunds import MEND, PERMISSION
from pausedesk.rules.access import Access
from pausedesk.settings import Settings


def access_for(settings: Settings) -> Access:
    policy = settings.policy
    terms = [*policy.rules, *(tier for tiers in policy.tiers.values() for tier in tiers)]
    escalation_roles = frozenset(each.escalate_to for each in terms if each.escalate_to)
    importers = ("reviewer", "developer")
    # A desk without sign-in need have no admin, and moves no real money. Whoever can import a mistake can mend it.
    of_refunds = {PERMISSION: importers, MEND: () if settings.has_sign_in else importers}
    return Access(policy.roles, escalation_roles, of_refunds if settings.has_refunds else {})
