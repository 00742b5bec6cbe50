"""The insights page's charts. Names reach them as data, which Vega draws as plain text."""

from datetime import timedelta
from typing import Any

import altair as alt

from pausedesk.dashboard import sources
from pausedesk.dashboard.history import steps
from pausedesk.history.insights import Rows

MOST_BARS = 15
# These colours are legible on both the light and the dark theme.
TEAL, RED, BLUE, AMBER, VIOLET, GREY = "#0f8b7e", "#e0594f", "#5b7fd6", "#e0a030", "#9068c9", "#7b8794"
_VERDICTS = {
    "approved": TEAL,
    "edited": "#8fcf6b",
    "lowered": "#4cc3d9",
    "partly rejected": "#e58fb5",
    "rejected": RED,
    "answered": BLUE,
    "continued": VIOLET,
    "refused": AMBER,
    "reopened": GREY,
}
_HEIGHT = 230


def backlog(rows: Rows) -> alt.LayerChart:
    base = alt.Chart(alt.InlineData(values=rows), height=_HEIGHT).encode(
        alt.X("age:N", sort=None, title=None, axis=alt.Axis(labelAngle=0)),
        alt.Y("waiting:Q", title=None, axis=_count_axis(max(row["waiting"] for row in rows))),
    )
    labels = base.mark_text(dy=-8, color=GREY, fontSize=13, fontWeight=600).encode(alt.Text("waiting:Q", format=",d"))
    return alt.LayerChart(layer=[base.mark_bar(color=TEAL, cornerRadiusEnd=3), labels])


def per_day(rows: Rows) -> alt.LayerChart:
    """At least a week is shown, so that one day's bar does not fill the card."""
    last = rows[-1]["day"]
    first = min(rows[0]["day"], last - timedelta(days=6))
    days = [first + timedelta(days=n) for n in range((last - first).days + 1)]
    values = [row | {"day": str(row["day"])} for row in rows]
    seen = {row["verdict"] for row in rows}
    axis = alt.Axis(
        labelAngle=0,
        values=[str(day) for day in days[:: -(-len(days) // 7)]],
        labelExpr="utcFormat(toDate(datum.value), '%b %-d')",
    )
    chart = (
        alt.Chart(alt.InlineData(values=values), height=_HEIGHT)
        .mark_bar()
        .encode(
            alt.X("day:O", title=None, scale=alt.Scale(domain=[str(day) for day in days]), axis=axis),
            alt.Y("decisions:Q", title=None, axis=_count_axis(max(row["decisions"] for row in rows))),
            _legend("verdict", {verdict: colour for verdict, colour in _VERDICTS.items() if verdict in seen}),
            tooltip=["day:O", "verdict:N", "decisions:Q"],
        )
    )
    return alt.LayerChart(layer=[chart])


def time_to_decide(rows: Rows) -> alt.LayerChart:
    measures = {"median": "median_seconds", "90th percentile": "p90_seconds"}
    bars = [
        (name, series, row[key], steps.duration(timedelta(seconds=row[key])))
        for name, row in _busiest(rows)
        for series, key in measures.items()
    ]
    return horizontal_bars(bars, dict(zip(measures, (TEAL, BLUE), strict=True)))


def approval(rows: Rows) -> alt.LayerChart:
    rates = [(name, row["approval_rate"]) for name, row in _busiest(rows, "approved_or_rejected")]
    bars = [
        (name, "", rate or 0, "no approval or rejection" if rate is None else f"{rate:.0%}") for name, rate in rates
    ]
    return horizontal_bars(bars, {"": TEAL}, most=1)


def failures(rows: Rows) -> alt.LayerChart:
    bars = [
        (
            ": ".join(filter(None, (*sources.query(row["source"]).values(), row["graph"], row["node"]))),
            series,
            row[key],
            f"{row[key]:,}",
        )
        for row in rows[:MOST_BARS]
        for series, key in (("failing now", "failing"), ("retried", "retried"))
    ]
    return horizontal_bars(bars, {"failing now": RED, "retried": AMBER})


def _busiest(rows: Rows, count: str = "decisions") -> list[tuple[str, dict[str, Any]]]:
    """The rows with the most decisions, each labelled with its reviewer or tier, and with that count."""
    top = sorted(rows, key=lambda row: -row["decisions"])[:MOST_BARS]
    return [(f"{next(iter(row.values()))} ({row[count]:,})", row) for row in top]


def horizontal_bars(
    bars: list[tuple[str, str, float, str]], colours: dict[str, str], most: float = 0
) -> alt.LayerChart:
    """A horizontal bar for each (name, series, size, label). The labels replace the axis."""
    values = [dict(zip(("name", "series", "size", "label"), bar, strict=True)) for bar in bars]
    # The longest bar leaves room for its label.
    end = 1.55 * (max(most, *(bar[2] for bar in bars)) or 1)
    base = alt.Chart(alt.InlineData(values=values)).encode(
        alt.Y("name:N", sort=None, title=None, axis=alt.Axis(labelLimit=200)),
        alt.YOffset("series:N", sort=None),
        alt.X("size:Q", axis=None, scale=alt.Scale(domain=[0, end], nice=False)),
        tooltip=[alt.Tooltip("name:N"), alt.Tooltip("label:N", title="value")],
    )
    labels = base.mark_text(align="left", dx=6, color=GREY, fontSize=13, fontWeight=600).encode(text="label:N")
    height = len(bars) * 22 + len(bars) // len(colours) * 10 + (70 if len(colours) > 1 else 20)
    return alt.LayerChart(
        layer=[base.mark_bar(cornerRadiusEnd=3).encode(_legend("series", colours)), labels], height=height
    )


def _legend(field: str, colours: dict[str, str]) -> alt.Color:
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    return alt.Color(
        f"{field}:N", scale=scale, legend=alt.Legend(title=None, orient="bottom", columns=3) if any(colours) else None
    )


def _count_axis(most: int) -> alt.Axis:
    return alt.Axis(format=",d", tickCount=max(1, min(most, 5)))
