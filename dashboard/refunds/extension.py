"""What refunds add to the sidebar and to the general pages."""

from collections.abc import Callable

import altair as alt
import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import launcher, render, session, sources
from pausedesk.dashboard.extension import Extension, Offer
from pausedesk.dashboard.history import charts, insights
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.refunds import importer, ledger
from pausedesk.dashboard.render import tag
from pausedesk.desk.reviews import Review
from pausedesk.errors import Refused
from pausedesk.graphs.refund.supervisor import NAME
from pausedesk.history.insights import Rows
from pausedesk.models.data import digest
from pausedesk.models.decisions import Launch
from pausedesk.models.money import exponent, show
from pausedesk.models.refunds import PERMISSION, Balance
from pausedesk.refunds.plugin import TROUBLES
from pausedesk.refunds.samples import SCENARIOS
from pausedesk.store.desk.insights import Period
from pausedesk.store.refunds.refund_list import RefundQuery

_FIELDS = {"payment_id": "Payment id", "amount": "Amount", "currency": "Currency", "reason": "Reason for the refund"}


class RefundExtension(Extension):
    pages = {
        "refunds": (ledger.page, "payments", "read"),
        "import": (importer.page, "upload_file", PERMISSION),
        "receipt": (ledger.page, "receipt_long", None),
    }
    about_tiers = (
        "Tiers apply to the sum of a payment's refunds so far. A risk flag skips those that need nobody, "
        "and a currency without tiers needs two approvers."
    )

    def badge(self) -> object:
        return ledger.mode()

    def sidebar(self) -> None:
        desk = session.desk()
        if desk.refunds.samples.available(who()):
            launcher.section("Try a scenario", "science", _scenarios)
        if desk.access.may(who(), PERMISSION):
            launcher.section("New refund", "add", _form)
        if offer := self.empty_inbox():
            st.button(
                offer.button,
                icon=":material/dataset:",
                type="tertiary",
                on_click=session.showing_errors()(_load_samples),
            )

    def empty_inbox(self) -> Offer | None:
        if not session.desk().refunds.samples.are_wanted(who()):
            return None
        return Offer("Try the desk on generated refunds, or import your own.", "Load sample data", _load_samples)

    def troubles(self) -> object:
        found = session.desk().refunds.book.page(who(), RefundQuery(in_trouble=True), limit=0).total
        link = tag("a", f"{render.count(found, 'refund')} in trouble", href=TROUBLES, target="_self")
        return tag("div.troubles", link) if found else ""

    def failure(self, review: Review) -> object:
        standing = sources.ready(review.source).results.standing(who(), review.pause.thread_id)
        return render.note(render.words(standing.text), "blue") if standing else ""

    def request(self, review: Review) -> object:
        top, amount = Markup(), review.card.headline.amount
        if amount and isinstance(review.facts, Balance):
            top = tag("div.balance", review.facts.sentence(amount), _meter(review.facts, amount))
        return top + tag("div.muted", "What follows is as it was when the refund was requested.")

    def insights(self, period: Period) -> list[Callable[[], None]]:
        rows = session.desk().refunds.book.paid(who(), period)
        note = "Each currency's total. A bar is its number of refunds, since currencies share no scale."
        return [lambda: insights.card("Refunded", rows, _chart, "Nothing was refunded in this period.", note)]


def _scenarios() -> None:
    for name in SCENARIOS:
        scenario = lambda key, name=name: session.desk().refunds.samples.scenario(who(), name, key)  # noqa: E731
        st.button(name, width="stretch", on_click=launcher.start, args=(scenario,))
    st.caption("Each makes a generated payment, and a refund request for it.")
    if st.button("Add the sample data", type="tertiary"):
        _load_samples()
        st.caption("The generated payments and refunds are in the ledger.")


def _form() -> None:
    def launch(key: str) -> Launch:
        desk, team = session.desk(), st.session_state.get("team")
        given = {name: st.session_state[f"refund-{name}"] for name in _FIELDS}
        made = desk.sources.named(who()).launcher.launch(
            who(), NAME, given, key=digest([key, given, team]), team=team, watch=True
        )
        refund = desk.refunds.receipts.receipt(who(), made.input["request_id"]).refund
        if refund.status == "refused":
            raise Refused(f"Refused. {refund.detail}")
        return made

    with st.form("new-refund", border=False, enter_to_submit=False):
        for name, title in _FIELDS.items():
            st.text_input(title, "GBP" if name == "currency" else "", key=f"refund-{name}", required=name != "reason")
        launcher.choose_team("team")
        st.form_submit_button(
            "Request refund", type="primary", width="stretch", on_click=launcher.start, args=(launch,)
        )
    st.caption("If the policy makes it automatic, it is paid at once. Otherwise others than you must approve it.")


def _load_samples() -> None:
    session.desk().refunds.samples.load(who())


def _meter(balance: Balance, amount: int) -> Markup:
    parts = {"gray": balance.refunded, "blue": balance.reserved, "green": amount}
    bars = (tag(f"span.{tone}", style=f"width: {part / balance.payment.amount:.2%}") for tone, part in parts.items())
    return tag("div.meter", *bars)


def _chart(rows: Rows) -> alt.LayerChart:
    bars = []
    for row in rows:
        total = show(int(row["amount"].scaleb(exponent(row["currency"]))), row["currency"])
        bars.append((row["currency"], "", row["refunds"], f"{total} ({row['refunds']:,})"))
    return charts.horizontal_bars(bars, {"": charts.TEAL})
