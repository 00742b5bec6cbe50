"""The comparison with the provider, on the Refunds page."""

from dataclasses import asdict

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import downloads, render, session
from pausedesk.dashboard.identity import sight, who
from pausedesk.dashboard.render import tag
from pausedesk.errors import DeskError
from pausedesk.models.days import Days
from pausedesk.models.refunds import MEND
from pausedesk.refunds.reconciling import Difference, Kind, Reconciliation

MAX_DIFFERENCES = 50
_WIDTHS = "minmax(0, 1fr) minmax(0, 1fr)"
_KINDS: dict[Kind, str] = {
    "not_at_provider": "Not at the provider",
    "not_in_ledger": "Not in the ledger",
    "status": "Another state",
    "amount": "Another amount",
    "duplicate": "Paid again",
    "refunded_elsewhere": "Refunded elsewhere",
}
# Each person's last result. It outlasts a reload, since reading a provider's refunds can take minutes.
_results: dict[str, Reconciliation | DeskError] = {}


@session.showing_errors()
def controls() -> None:
    with st.popover("Days to reconcile", type="tertiary"):
        st.caption("With no days chosen, Reconcile compares all that the provider lists.")
        days = session.choose_days()
    if st.button("Reconcile", icon=":material/balance:", help="Compare with the provider. Changes nothing."):
        with st.spinner("Reading the provider's refunds"):
            _reconcile(days, settle=False)


def result() -> None:
    with st.container():
        if isinstance(found := _results.get(sight(who())), DeskError):
            render.notice(f"Nothing was compared. {found}", "red")
        elif found:
            _draw(found)
        if found:
            st.button("Close this result", type="tertiary", on_click=_close)


def _close() -> None:
    _results.pop(sight(who()), None)


def _reconcile(days: Days, *, settle: bool) -> None:
    key = sight(person := who())
    try:
        _results[key] = session.desk().refunds.book.reconcile(person, settle=settle, days=days)
    except DeskError as error:
        _results[key] = error


def _draw(found: Reconciliation) -> None:
    differences = found.differences
    render.notice(f"{found.summary} As of {render.moment(found.at)}.", "green" if found.is_clear else "orange")
    if found.settled:
        render.html(*(tag("div.muted", each.as_settled) for each in found.settled[:MAX_DIFFERENCES]))
    if not differences:
        return
    with st.container(border=True):
        render.table(("Difference", "States"), map(_cells, differences[:MAX_DIFFERENCES]), _WIDTHS)
        with render.bar():
            more = f"The first {MAX_DIFFERENCES} are shown. " if len(differences) > MAX_DIFFERENCES else ""
            mendable, may = sum(each.can_settle for each in differences), session.desk().access.may(who(), MEND)
            does = f"takes over the provider's word on {render.count(mendable, 'difference')}, and moves no money."
            st.caption(more + (f"{'Settle' if may else 'Settling, by an admin,'} {does}" if mendable else ""))
            if mendable and may:
                st.button("Settle", on_click=lambda: _reconcile(found.days, settle=True))
            downloads.buttons("differences", lambda _: map(asdict, differences))


def _cells(difference: Difference) -> tuple[Markup, ...]:
    ids = " · ".join(filter(None, (difference.request_id, difference.payment_id, difference.provider_id)))
    sides = tag("div.text", f"Ledger: {difference.ledger}") + tag("div.text", f"Provider: {difference.provider}")
    note = Markup() if difference.can_settle else tag("div.muted", "Settling cannot mend this")
    return render.pill(_KINDS[difference.kind], "orange") + tag("div.text", ids) + note, sides
