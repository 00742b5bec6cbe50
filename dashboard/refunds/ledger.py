"""The refunds with their payment states, their totals, and the comparison with the provider."""

from functools import partial
from itertools import groupby
from typing import Any

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import downloads, render, session
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.refunds import receipt, reconciling, states
from pausedesk.dashboard.render import tag
from pausedesk.models.money import show
from pausedesk.store.refunds.refund_list import HELD, ListedRefund, RefundQuery, Total

PAGE_SIZE = 20
IN_TROUBLE = "In trouble"
GROUPS = {
    "Paid": ("succeeded",),
    "Finding the payment": ("waiting",),
    "Awaiting a decision": ("reserved",),
    "On its way": ("approved", "pending"),
    "Unknown": ("unknown",),
    "Failed": ("failed",),
    "Rejected": ("rejected",),
    "Rejected, still held": (HELD,),
    "Refused": ("refused",),
}
_RARE = {("waiting",), (HELD,)}
"""The totals have a column for these only while it has something in it."""
_WIDTHS = "minmax(0, 3fr) minmax(5.5rem, 1.4fr) 6.2rem minmax(0, 3fr) minmax(0, 2.2fr)"
_LINK_WIDTH = 92


def page() -> None:
    if request_id := st.query_params.get("request"):
        receipt.page(request_id)
        return
    desk = session.desk()
    with render.bar():
        st.title("Refunds", anchor=False, width="content")
        render.html(mode(), render.pill(desk.refunds.provider_name))
        reconciling.controls()
    reconciling.result()
    with render.bar():
        kept: Any = {"bind": "query-params", "label_visibility": "collapsed"}
        state = st.selectbox(
            "State", (IN_TROUBLE, *GROUPS), None, placeholder="Any state", key="state", width=200, **kept
        )
        hint = "Request, payment, customer, provider's id or reason"
        search = st.text_input(
            "Search", placeholder=hint, icon=":material/search:", max_chars=200, key="search", **kept
        )
        customer = st.text_input(
            "Customer", placeholder="Any customer", max_chars=200, key="customer", width=180, **kept
        )
        statuses, in_trouble = GROUPS.get(state or "", ()), state == IN_TROUBLE
        query = RefundQuery(statuses=statuses, search=search, customer_search=customer, in_trouble=in_trouble)
        downloads.buttons("refunds", lambda person: desk.refunds.book.export(person, query))
    _totals(query)
    _refunds(query)


def mode() -> Markup:
    return render.pill("LIVE" if session.desk().refunds.is_live else "TEST")


@session.redrawn(3)
def _totals(query: RefundQuery) -> None:
    if not (totals := session.desk().refunds.book.totals(who(), query)):
        return
    absent = _RARE - {(total.status,) for total in totals}
    groups = {title: statuses for title, statuses in GROUPS.items() if statuses not in absent}
    head = tag("tr", *(tag("th", title) for title in ("Currency", *groups)))
    rows = (_totals_row(name, list(own), groups) for name, own in groupby(totals, lambda total: total.currency))
    with st.container(border=True):
        render.html(tag("table.figures", tag("thead", head), tag("tbody", *rows)))


def _totals_row(currency: str, totals: list[Total], groups: dict[str, tuple[str, ...]]) -> Markup:
    cells = [tag("th", currency)]
    for title, statuses in groups.items():
        own = [total for total in totals if total.status in statuses]
        count, amount = sum(total.refunds for total in own), sum(total.amount for total in own)
        counted = tag("div.muted", render.count(count, "request"))
        figure = tag("div.number", show(amount, currency)) + counted if own else tag("div.muted", "–")
        cells.append(tag("td" if own else "td.nothing", figure, data_title=title))
    return tag("tr", *cells)


@session.redrawn(3)
def _refunds(query: RefundQuery) -> None:
    with session.paged("refunds-page", PAGE_SIZE, partial(session.desk().refunds.book.page, who()), query) as found:
        if not found.total:
            render.notice("There are no refunds yet." if query == RefundQuery() else "Nothing matches.")
            return
        with st.container(gap=None):
            titles = ("Request", tag("div.number", "Amount"), "State", "Decision", "At the provider")
            render.head(titles, _WIDTHS, after=_LINK_WIDTH)
            for refund in found.items:
                with render.bar(f"row-{refund.seq}", wrap=False):
                    render.html(render.row(_cells(refund), _WIDTHS))
                    with st.container(width=_LINK_WIDTH):
                        session.link("receipt", "Remedy" if refund.trouble else "Receipt", request=refund.request_id)


def _cells(refund: ListedRefund) -> tuple[object, ...]:
    def two(first: object, second: object) -> Markup:
        return tag("div", first) + tag("div.muted", second)

    why = render.words(refund.why or refund.detail)
    asked = f"of {show(refund.requested, refund.currency)}" if refund.amount != refund.requested else ""
    return (
        two(refund.request_id, " · ".join(filter(None, (refund.payment_id, refund.customer_id, refund.reason)))),
        tag("div.number", two(show(refund.amount, refund.currency), asked)),
        tag("div.pills", states.pills(refund)),
        tag("div", refund.ruling)
        + (tag("div.why", why) if refund.trouble else tag("div.muted", refund.detail))
        + (tag("div.why", instead) if (instead := states.instead(refund)) else ""),
        two(refund.provider_id or "", render.moment(refund.sent_at) if refund.sent_at else ""),
    )
