"""The policy in force, as a table."""

import streamlit as st

from pausedesk.dashboard import render, session
from pausedesk.dashboard.render import tag
from pausedesk.models.data import as_text
from pausedesk.rules.matching import Condition, Rule
from pausedesk.rules.terms import Terms

_PLACE = {"source", "graph", "node", "tool", "currency"}


def draw() -> None:
    policy, about_tiers = session.desk().settings.policy, session.extension().about_tiers
    tiers = policy.named_tiers() if about_tiers else {}
    rows = [(name, "", _needs(tier)) for name, tier in tiers.items()]
    rows += [(rule.name, _conditions(rule), _needs(rule)) for rule in policy.rules]
    with st.expander("The policy in force"):
        if rows:
            cells = (
                (tag("div.text", name) + tag("div.muted.text", when), tag("div.text", who)) for name, when, who in rows
            )
            render.table(("Tier or rule", "Needs"), cells, "minmax(0, 1fr) minmax(0, 1fr)")
        st.caption("The strictest that applies counts. Any other pause needs one approver, unless it asks for more.")
        if about_tiers:
            st.caption(about_tiers)


def _conditions(rule: Rule) -> str:
    parts = [(rule, _PLACE), *((each, set(Condition.model_fields)) for each in rule.conditions)]
    tables = [each.model_dump(mode="json", include=keys, exclude_none=True) for each, keys in parts]
    said = [", ".join(f"{key.replace('_', ' ')} {as_text(value)}" for key, value in each.items()) for each in tables]
    return "; ".join(filter(None, [*said, "no other argument" * rule.only])) or "Every pause"


def _needs(terms: Terms) -> str:
    if isinstance(terms, Rule) and terms.reject:
        return f"Nobody. It is rejected: {terms.reject}"
    if not terms.approvers or (isinstance(terms, Rule) and terms.automatic):
        return "Nobody"
    needs = render.count(terms.approvers, "approver") + (f" with the role {terms.role}" if terms.role else "")
    if not terms.deadline:
        return needs
    then = render.when_overdue(terms.on_deadline, terms.escalate_to)
    return f"{needs}; {then} after {render.duration(terms.deadline)}"
