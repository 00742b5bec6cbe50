"""A refund's receipt, as a page and as a file that stands alone."""

import re
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import downloads, render, session, values
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.refunds import states
from pausedesk.dashboard.render import tag
from pausedesk.errors import DeskError
from pausedesk.models.data import DISPLAY_LIMIT, ERASED, MASK
from pausedesk.models.decisions import AuditEntry
from pausedesk.models.money import show
from pausedesk.models.people import Person
from pausedesk.models.refunds import Refund
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.refunds.receipts import Receipt, history_in_words
from pausedesk.refunds.remedies import PERMISSIONS, Remedy, remedies_for

_REMEDIES: dict[Remedy, tuple[str, str]] = {
    "retry": ("Retry now", "Asks the provider first, so it cannot pay twice."),
    "release": ("Release the amount", "Stops for good, once the provider confirms that it has no such refund."),
    "again": ("Request again", "Makes the same request anew. It is decided anew, and you cannot approve it."),
    "dismiss": ("Dismiss", "Takes it off the list of troubles, and changes nothing else."),
}
_STYLE = Markup("".join((Path(__file__).parent / name).read_text() for name in ("../style.css", "books.css")))
_FILE = Markup(
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>Receipt for refund {}</title>'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    '<style>{}</style><body class="pd-paper">{}</body></html>'
)


def page(request_id: str) -> None:
    refund, zone = session.desk().refunds.book.one(who(), request_id), render.zone()

    def file(person: Person) -> list[str]:
        return [document(session.desk().refunds.receipts.receipt(person, request_id), zone)]

    with render.bar():
        session.link("refunds", "All refunds", "arrow_back")
        st.space("stretch")
        session.link("thread", "History", "history", id=refund.thread_id, source=DEFAULT_SOURCE)
        name = "receipt-" + re.sub(r"[^\w-]+", "_", request_id)[:80] + ".html"
        downloads.button("Download receipt", name, file, key="receipt", type="primary")
    st.session_state.pop("refusal-shown", None)
    _live(request_id)


@session.redrawn(3)
def _live(request_id: str) -> None:
    if st.query_params.get("request") != request_id:
        # A remedy has led to a new request, and the links and the download above are still this one's.
        st.rerun()
    receipt = session.desk().refunds.receipts.receipt(who(), request_id)
    with st.container():
        _remedies(receipt.refund)
    with st.container(border=True):
        render.html(_body(receipt))


def _remedies(refund: Refund) -> None:
    desk, key = session.desk(), f"remedy-{refund.request_id}"

    def apply(remedy: Remedy) -> None:
        st.session_state.pop("refusal-shown", None)
        try:
            st.query_params["request"] = getattr(desk.refunds.remedies, remedy)(who(), refund.request_id).request_id
        except DeskError as error:
            st.session_state[key] = str(error)

    # Each remedy keeps its place whatever the state, so that a double click cannot land on another.
    offered = remedies_for(refund)
    if (offered or refund.followed_by or refund.tries) and desk.refunds.book.is_own(who(), refund.request_id):
        with render.bar():
            for remedy, (label, explanation) in _REMEDIES.items():
                allowed = remedy in offered and desk.access.may(who(), PERMISSIONS[remedy])
                st.button(
                    label, key=f"{key}-{remedy}", help=explanation, disabled=not allowed, on_click=apply, args=(remedy,)
                )
            if refund.followed_by:
                session.link("refunds", "Its new request", "arrow_forward", request=refund.followed_by)
    # A refusal outlasts the redraws, for as long as the refund stands as it did.
    standing = refund.request_id, refund.status, refund.trouble, refund.followed_by
    if refusal := st.session_state.pop(key, None):
        st.session_state["refusal-shown"] = {standing: refusal}
    if refusal := st.session_state.get("refusal-shown", {}).get(standing):
        render.notice(render.words(refusal), "red")
    else:
        st.session_state.pop("refusal-shown", None)


def document(receipt: Receipt, zone: tzinfo = UTC) -> str:
    with render.in_zone(zone):
        return str(_FILE.format(receipt.refund.request_id, _STYLE, _body(receipt)))


def _body(receipt: Receipt) -> Markup:
    refund, payment = receipt.refund, receipt.payment
    marks, meaning = states.pills(refund), states.meaning(receipt)
    if refund.provider:
        marks += render.pill("LIVE" if refund.was_live else "TEST")
    request = {
        "Requested": show(refund.requested, refund.currency),
        "Requested by": f"{refund.requested_by}, {render.moment(refund.requested_at)}",
        "Reason given": refund.reason or None,
        "Payment": refund.payment_id + (f", of {show(payment.amount, payment.currency)}" if payment else ""),
        "Customer": payment and payment.customer_id,
        "Also requested as": "\n".join(f"{other.request_id}: {other.status}" for other in refund.kin) or None,
        "Thread": refund.thread_id,
    }
    outcome = {
        "Decision": refund.ruling,
        "Note": refund.detail or None,
        **_policy(receipt.policy),
        "Provider": refund.provider,
        "Provider's id": refund.provider_id,
        "Sent": refund.sent_at and render.moment(refund.sent_at),
    }
    sides = _section("Request", render.facts(request)) + _section("Outcome", render.facts(outcome))
    parts = [
        tag("div.heading", f"Receipt for refund {refund.request_id}"),
        tag("div.receipt-sum", tag("span.amount", show(refund.amount, refund.currency)) + marks),
        tag("div.notice.gray", meaning) if meaning else "",
        tag("div.notice.orange", render.words(refund.why)) if refund.why else "",
        tag("div.halves", sides),
        *(
            _vote(entry, receipt.voided.get(entry.seq)) if entry.action == "vote" else _escalation(entry)
            for entry in sorted([*receipt.votes, *receipt.escalations], key=lambda entry: entry.seq)
        ),
        _section("Audit trail", *map(_step, receipt.entries)),
        tag("div.muted", f"Issued by Pausedesk, {render.moment(receipt.issued_at)}."),
    ]
    return tag("div.receipt", *parts)


def _policy(policy: dict[str, Any] | None) -> dict[str, object]:
    if not isinstance(policy, dict):
        return {}
    return {
        "Policy": _listed(policy["sources"]),
        "Approvers needed": policy["approvers"],
        "Role needed": _listed(policy["roles"]),
        "Policy version": policy["policy_digest"],
    }


def _escalation(entry: AuditEntry) -> Markup:
    return _section(f"Deadline passed, {render.moment(entry.at)}", tag("div.text", entry.summary))


def _vote(vote: AuditEntry, voided: str | None) -> Markup:
    shown = vote.detail["shown"] if isinstance(vote.detail["shown"], dict) else {}
    question = shown.get("value")
    facts: dict[str, object] = {"Vote": vote.summary, "Balance shown": shown.get("balance")}
    if isinstance(question, dict):
        facts |= {
            "Title shown": question["title"],
            "Why it paused": question["why"],
            "Risk shown": question["risk"],
            "Flags shown": _listed(question["flags"], "\n") or "None",
            "History shown": _history(question),
        }
    else:
        facts["Shown"] = ERASED if vote.erased else values.excerpt(question, DISPLAY_LIMIT)
    mark = render.note(f"This vote did not count, because {voided}.", "orange") if voided else None
    title = f"{'Voided vote' if voided else 'Vote'} of {vote.actor}, {render.moment(vote.at)}"
    return _section(title, mark, render.facts(facts))


def _history(question: dict[str, Any]) -> str:
    refund = question["details"].get("refund") if isinstance(question["details"], dict) else None
    return history_in_words(refund["history"], question["currency"]) if isinstance(refund, dict) else MASK


def _listed(items: object, between: str = ", ") -> str | None:
    return (between.join(map(str, items)) if isinstance(items, list | tuple) else str(items)) or None


def _step(entry: AuditEntry) -> Markup:
    what = tag("div.text", f"{entry.action.capitalize()}. {entry.summary}") + tag("div.muted.mono", entry.hash)
    cells = (tag("div.muted", f"#{entry.seq}"), render.moment(entry.at, seconds=True), entry.actor, what)
    return tag("div.line", render.row(cells, "3.5rem 11.5rem minmax(0, 1fr) minmax(0, 5fr)"))


def _section(title: str, *content: object) -> Markup:
    return tag("section", tag("div.section", title), *content)
