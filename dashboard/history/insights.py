"""Figures on the desk's work. Each card exports the rows behind its chart."""

from collections.abc import Callable
from datetime import timedelta

import altair as alt
import streamlit as st

from pausedesk.dashboard import downloads, render, session
from pausedesk.dashboard.history import charts, steps, threads
from pausedesk.dashboard.identity import who
from pausedesk.history.insights import Overview, Rows
from pausedesk.models.data import now

# The figures are worked out from each decision of the period, so it does not start as all time.
USUAL_PERIOD = timedelta(days=30)
_UNDECIDED = "Nothing was decided in this period."


def page() -> None:
    period = threads.choose_period("Insights", first=(render.local(now()) - USUAL_PERIOD).date())
    report = session.desk().insights.report(who(), period)
    _figures(report)
    left, right = st.columns(2, border=True)
    with left:
        backlog = report.backlog if any(row["waiting"] for row in report.backlog) else []
        note = "What is waiting now, whatever the period."
        card("Backlog by age", backlog, charts.backlog, "Nothing is waiting.", note)
    with right:
        note = f"Days in {period.days.zone}. Automatic approvals, retries and give-ups are not counted."
        card("Decisions per day", report.per_day, charts.per_day, _UNDECIDED, note)
    groups = {"reviewer": report.by_reviewer, "tier": report.by_tier}
    for title, chart in (("Time to decide", charts.time_to_decide), ("Approval rate", charts.approval)):
        for column, (group, rows) in zip(st.columns(2, border=True), groups.items(), strict=True):
            with column:
                note = f"The {charts.MOST_BARS} busiest. The export has them all." * (len(rows) > charts.MOST_BARS)
                note += " Only what was approved as it was asked counts as approved." * (chart is charts.approval)
                card(f"{title} by {group}", rows, chart, _UNDECIDED, note.strip())
    more = session.extension().insights(period)
    columns = st.columns(len(more) + 1, border=True)
    for column, draw in zip(columns, more, strict=False):
        with column:
            draw()
    with columns[-1]:
        note = f"The first {charts.MOST_BARS}. The export has them all." * (len(report.failures) > charts.MOST_BARS)
        card("Failures by node", report.failures, charts.failures, "No node failed in this period.", note)


def _figures(report: Overview) -> None:
    overall, rate = report.overall, report.overall["approval_rate"]
    figures = {
        "Waiting now": f"{sum(row['waiting'] for row in report.backlog):,}",
        "Decisions": f"{overall['decisions']:,}",
        "Approved as asked": "–" if rate is None else f"{rate:.0%}",
        "Edited or cut down": f"{overall['changed']:,}",
    }
    for title, key in (("Median time to decide", "median_seconds"), ("90th percentile", "p90_seconds")):
        figures[title] = "–" if overall[key] is None else steps.duration(timedelta(seconds=overall[key]))
    render.figures(figures)


def card(title: str, rows: Rows, chart: Callable[[Rows], alt.LayerChart], empty: str, note: str = "") -> None:
    name = title.lower().replace(" ", "-")
    with st.container(key=f"card-{name}", gap="xsmall"):
        with render.bar(wrap=False):
            st.subheader(title, anchor=False)
            if rows:
                with st.popover("Export", type="tertiary", key=f"export-{name}"):
                    downloads.buttons(name, lambda _: rows)
        if rows:
            st.altair_chart(chart(rows), width="stretch", alt=title)
        if words := note if rows else empty:
            render.text(words, "muted")
