"""Trying a policy on the past, the rules that the record suggests, and the automatic rules in force."""

from dataclasses import asdict
from functools import partial

import streamlit as st

from pausedesk.dashboard import browser, downloads, render, session, sources
from pausedesk.dashboard.history import policy_terms, threads
from pausedesk.dashboard.identity import sight, who
from pausedesk.dashboard.render import tag
from pausedesk.errors import BadInput
from pausedesk.formats.tools import edits_in_words
from pausedesk.history.proposals import proposal
from pausedesk.history.replay import Miss, Summary
from pausedesk.history.suggestions import FEWEST
from pausedesk.models.data import cut
from pausedesk.store.desk.insights import Period

SHOWN = 20
MAX_POLICY = 100_000
_EXAMPLE = """[[policy.rules]]
name = "Small transfers"
tool = "transfer"
field = "args.amount"
at_most = 50
automatic = true"""


def page() -> None:
    desk, period = session.desk(), threads.choose_period("Policy", "Decided")
    _automatic_rules()
    policy_terms.draw()
    with st.container(border=True), session.showing_errors():
        _trial(period)
    with st.container(border=True):
        _suggestions(period)
    with st.container(border=True):
        with render.bar():
            st.subheader("Data set", anchor=False)
            downloads.buttons("decisions", lambda person: desk.record.data_set(person, period))
        st.caption(
            "Each decision of this period with its question, state, answer, edits and reason, for evaluating agents."
        )


def _automatic_rules() -> None:
    desk = session.desk()
    if not (rules := [rule for rule in desk.settings.policy.rules if rule.automatic or rule.reject]):
        return
    suspended = [(source, source.automatic.suspended(who())) for source in desk.sources.opened(who())]
    with st.container(border=True):
        st.subheader("Rules that decide", anchor=False)
        for rule in rules:
            stops = [(source, found[rule.name]) for source, found in suspended if rule.name in found]
            if rule.reject:
                stops = []
                render.html(render.pill("rejects", "red"), f" {rule.name}. It says: {rule.reject}")
            elif not stops:
                render.html(
                    render.pill("approves", "green"), f" {rule.name}. People see {rule.sample * 100:g}% of its cases."
                )
            for source, stop in stops:
                with render.bar():
                    since = f" {rule.name}, since {render.moment(stop.at)}."
                    render.html(render.pill("suspended", "red"), sources.pill(source.name), since)
                    session.link("review", "The case", pause=stop.pause_id)
                    st.button(
                        "Lift",
                        key="-".join(["lift", *sources.query(source.name).values(), rule.name]),
                        help="For an admin.",
                        disabled=not desk.access.may(who(), "administer"),
                        on_click=partial(_lift, source.name, rule.name),
                    )


@session.showing_errors()
def _lift(source: str, rule: str) -> None:
    session.desk().sources[source].automatic.lift(who(), rule)


def _trial(period: Period) -> None:
    desk, person = session.desk(), who()
    st.subheader("Try a policy on the past", anchor=False)
    with st.form("trial", border=False):
        text = st.text_area(
            "Tiers and rules, as TOML", placeholder=_EXAMPLE, height=180, key="toml", persist_state="page"
        )
        with render.bar():
            is_asked = st.form_submit_button("Replay", type="primary")
            adds = st.checkbox("Together with the policy in force", True, key="adds", bind="query-params")
    # The text can be a whole pausedesk.toml, which is too long and too secret for the URL.
    browser.mount("draft", {"box": ".st-key-toml textarea", "name": f"trial of {person.name}"}, key="hidden-draft")
    st.caption("Nothing is switched on here. A policy takes effect from pausedesk.toml.")
    asked = (sight(person), period, text, adds)
    if not (is_asked or st.session_state.get("trial-result", (None,))[0] == asked):
        return
    if not text.strip():
        raise BadInput("Write the tiers or rules to try. The grey text is only an example")
    if len(text) > MAX_POLICY:
        raise BadInput(f"The text is longer than {MAX_POLICY:,} characters. Try it with pausedesk policy test")
    policy, untried = proposal(text, desk.settings.policy, adds=adds)
    if is_asked:
        with st.spinner("Replaying"):
            misses, summary = desk.replays.replay(person, policy, period)
            first: dict[str, list[Miss]] = {"approved": [], "rejected": []}
            for miss in misses:
                first[miss.would_be] += [miss] * (len(first[miss.would_be]) < SHOWN)
        st.session_state["trial-result"] = asked, first, summary
    _, first, summary = st.session_state["trial-result"]
    for gap in summary.gaps(untried):
        render.notice(gap, "orange")
    with render.bar():
        st.subheader(
            f"It would have approved {render.count(summary.misses, 'case')} that a person did not", anchor=False
        )
        if summary.misses or summary.blocked:
            downloads.buttons(
                "missed-cases", lambda holder: map(asdict, desk.replays.replay(holder, policy, period)[0])
            )
    if summary.amounts:
        render.figures({f"More paid in {code}": f"{amount:,}" for code, amount in sorted(summary.amounts.items())})
    _misses(first["approved"], summary.misses)
    if any(rule.reject for rule in policy.rules):
        st.subheader(f"It would have rejected {render.count(summary.blocked, 'case')} that went ahead", anchor=False)
        _misses(first["rejected"], summary.blocked)
    _reviews(summary)


def _misses(first: list[Miss], count: int) -> None:
    if not first:
        return
    rows = (
        (
            sources.pill(miss.source)
            + tag("a.link", miss.title, href=miss.link.removeprefix(session.desk().settings.url), target="_blank"),
            tag("div.text", f"{miss.departure.capitalize()} by {' and '.join(miss.decided_by) or 'its tier'}")
            + tag("div.text", cut(edits_in_words(miss.edits) or "", 400))
            + tag("div.muted.text", cut(miss.reason, 200)),
            tag("div.number", f"{miss.amount:,} {miss.currency}" if miss.currency else ""),
            tag("div.text", miss.approved_by),
        )
        for miss in first
    )
    titles = ("What would have run", "What people did", tag("div.number", "More paid"), "Approved by")
    if first[0].would_be == "rejected":
        titles = ("What would not have run", "What was decided", tag("div"), "Rejected by")
    render.table(titles, rows, "minmax(0, 3fr) minmax(0, 3fr) 8rem minmax(0, 2fr)")
    if count > SHOWN:
        st.caption(f"The first {SHOWN}. The export has them all.")


def _reviews(summary: Summary) -> None:
    counts = {"Reviews saved": summary.saved, "Reviews added": summary.added, "Cases": summary.cases}
    counts |= {"With other terms": summary.changed, "Could not be judged": summary.unjudged}
    render.figures({title: f"{count:,}" for title, count in counts.items()})
    rows = (
        (
            tag("div.text", row["becomes"])
            + tag("div.muted.text", f"was {row['was']}" * (row["was"] != row["becomes"])),
            render.count(row["cases"], "case"),
            f"{row['reviews_before']:,} to {render.count(row['reviews_after'], 'review')}",
            tag("div.number", f"{row['change']:+,}" if row["change"] else ""),
        )
        for row in summary.rows
    )
    titles = ("Rule or tier", "Cases", "Reviews", tag("div.number", "Change"))
    render.table(titles, rows, "minmax(0, 4fr) minmax(0, 1.5fr) minmax(0, 2fr) 5rem")
    st.caption(
        "Reviews are compared with the policy in force, on the same cases. "
        "A request with a risk flag counts under the first tier that needs a person, however small it is."
    )


def _suggestions(period: Period) -> None:
    with render.bar():
        st.subheader("Suggested rules", anchor=False)
        if st.button("Look for rules", icon=":material/search:"):
            with st.spinner("Reading the record"):
                st.session_state["suggested"] = (sight(who()), period), session.desk().suggestions.of(who(), period)
    asked, found = st.session_state.get("suggested", (None, []))
    if asked != (sight(who()), period):
        st.caption("Finds the calls that people have always approved, and holds each argument to what they saw.")
    elif not found:
        st.caption(
            f"None. A suggestion needs {FEWEST} approvals of calls that differ only in quantities, such as an amount, "
            "that have nothing masked or empty, and that no rule or tier covers."
        )
    else:
        for each in found[:SHOWN]:
            bound = f"With 95% confidence, at most {each.upper_bound:.1%} would be rejected."
            evidence = f"Approved all {each.approved:,} times. {bound}"
            render.html(tag("div.lead.text", each.name), tag("div.muted", evidence))
            st.code(each.toml, "toml", wrap_lines=True)
