"""The audit trail: filter it, export it and check its chain."""

from functools import partial

import streamlit as st

from pausedesk.dashboard import downloads, render, session, sources, values
from pausedesk.dashboard.identity import sight, who
from pausedesk.dashboard.render import tag
from pausedesk.history.audit import Filter
from pausedesk.models.decisions import AuditEntry

PAGE_SIZE = 25
_WIDTHS = "3.5rem 12rem minmax(0, 1.2fr) 9rem minmax(0, 5fr)"


def page() -> None:
    desk, person = session.desk(), who()
    with render.bar():
        st.title("Audit", anchor=False)
        with st.popover("Verify", icon=":material/verified:"), st.form("verify", border=False):
            st.caption("Each entry's hash covers the one before it. Only a head kept elsewhere shows a cut-off end.")
            kept = st.text_input("A head that you kept", placeholder="Optional", max_chars=100)
            if st.form_submit_button("Verify the chain", type="primary"):
                _verify(kept)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        actor = st.text_input("Person", placeholder="Anyone", max_chars=200, key="actor", bind="query-params")
        thread = st.text_input("Thread", placeholder="Any, or a whole id", key="thread", bind="query-params")
        wanted = Filter(source=sources.choose(), days=session.choose_days(), person=actor, thread_id=thread.strip())
        downloads.buttons("audit", lambda holder: desk.audit.export(holder, wanted))
    with session.paged("audit-page", PAGE_SIZE, partial(desk.audit.page, person), wanted) as found:
        if not found.total:
            render.notice("Nothing matches." if any(vars(wanted).values()) else "Nothing has happened yet.")
            return
        st.caption(
            f"{'Over ' * found.has_more}{found.total:,} {'entry' if found.total == 1 else 'entries'}, newest first."
        )
        with st.container(gap=None):
            render.head(("No.", "When", "Who", "Action", "What"), _WIDTHS, after=70)
            for entry in found.items:
                with render.bar(f"row-{entry.seq}", wrap=False):
                    render.html(render.row(_cells(entry), _WIDTHS))
                    if st.button("Details", key=f"details-{entry.seq}", type="tertiary", width=70):
                        _details(entry, sight(person))


def _verify(kept: str) -> None:
    with session.showing_errors(), st.spinner("Recomputing the chain"):
        result = session.desk().audit.verify(who(), kept or None)
        render.notice(result.summary, "red" if result.problem else "orange" if result.unproven else "green")
        if not result.problem:
            st.caption("Keep this head where the desk's administrators cannot change it.")
            st.code(result.head, None, wrap_lines=True)


def _cells(entry: AuditEntry) -> tuple[object, ...]:
    return (
        tag("div.muted", f"{entry.seq:,}"),
        render.moment(entry.at, seconds=True),
        entry.actor,
        render.pill(entry.action, _tone(entry.action)),
        tag("div", entry.summary) + tag("div.muted", sources.pill(entry.source), entry.thread_id),
    )


def _tone(action: str) -> render.Tone:
    if action.endswith(("failed", "refused", "rejected")):
        return "red"
    return "green" if action.endswith("succeeded") else "blue" if action in ("vote", "decision") else "gray"


@st.dialog("Audit entry", width="large")
def _details(entry: AuditEntry, read_with: str) -> None:
    # A click in the dialog runs only this function again, with the entry as it was read.
    if sight(who()) != read_with:
        st.rerun()
    facts = {
        "No.": entry.seq,
        "When": render.local(entry.at).isoformat(),
        "Who": entry.actor,
        "Action": entry.action,
        "What": entry.summary,
        "Source": sources.pill(entry.source) or None,
        "Thread": entry.thread_id,
        "Team": entry.team,
        "Hash": tag("div.mono", entry.hash),
    }
    render.html(render.facts(facts))
    st.subheader("What is left" if entry.erased else "As recorded" + ", but masked" * entry.masked, anchor=False)
    values.show(entry.detail, f"entry-{entry.seq}")
