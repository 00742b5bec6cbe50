"""Figures on the desk's work. Each is a list of rows, which is charted and exported as it is."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import chain
from statistics import quantiles
from typing import Any

from pausedesk.formats import format_of
from pausedesk.models.cases import Case
from pausedesk.models.data import now
from pausedesk.models.decisions import BY_RULE, DEADLINE, PAST_TENSE
from pausedesk.models.people import Person
from pausedesk.rules.access import Access
from pausedesk.store.desk.cases import cases
from pausedesk.store.desk.insights import Figures, Period, Voted
from pausedesk.store.desk.shelves import Shelves

Rows = list[dict[str, Any]]

AGES = (timedelta(hours=1), timedelta(hours=4), timedelta(days=1), timedelta(days=3), timedelta(days=7))
AGE_LABELS = ("under 1 h", "1–4 h", "4–24 h", "1–3 days", "3–7 days", "over 7 days")


@dataclass(frozen=True, kw_only=True)
class Overview:
    backlog: Rows
    """As it is now, whatever the period."""
    per_day: Rows
    overall: dict[str, Any]
    by_reviewer: Rows
    by_tier: Rows
    failures: Rows


@dataclass(frozen=True)
class Insights:
    access: Access
    shelves: Shelves

    def report(self, who: Person, period: Period) -> Overview:
        scope = self.access.require(who, "read")
        days: Counter[tuple[date, str]] = Counter()
        reviewers, tiers = defaultdict(list), defaultdict(list)
        waiting, failing, retried = Counter[int](), Counter[Any](), Counter[Any]()
        for shelf in self.shelves.of(who, period.source):
            figures = Figures(shelf=shelf, scope=scope, period=period)
            for case in cases(shelf, scope, period):
                if not case.decided_by[0].startswith(BY_RULE):
                    tiers[case.tier].append(taken := _taken(case, case.decided_at))
                    days[case.decided_at.astimezone(period.days.zone).date(), taken[0]] += 1
            for vote in (vote for vote in figures.votes() if vote.voter != DEADLINE):
                reviewers[vote.voter].append(_taken(vote, vote.at))
            waiting.update(figures.backlog(now(), AGES))
            failing.update({(*place, shelf.source): count for place, count in figures.failing().items()})
            retried.update({(*place, shelf.source): count for place, count in figures.retried().items()})
        return Overview(
            backlog=[{"age": label, "waiting": waiting.get(age, 0)} for age, label in enumerate(AGE_LABELS)],
            per_day=[{"day": day, "verdict": verdict, "decisions": n} for (day, verdict), n in sorted(days.items())],
            overall=_decision_figures([*chain(*tiers.values())]),
            by_reviewer=[{"reviewer": name, **_decision_figures(taken)} for name, taken in sorted(reviewers.items())],
            by_tier=[{"tier": name, **_decision_figures(taken)} for name, taken in sorted(tiers.items())],
            failures=[
                {
                    "graph": at[0],
                    "node": "/".join(at[1]),
                    "failing": failing[at],
                    "retried": retried[at],
                    "source": at[2],
                }
                for at, _ in (failing + retried).most_common()
            ],
        )


def _taken(given: Case | Voted, at: datetime) -> tuple[str, float]:
    """The verdict, and the seconds that it took. The application's clock may be ahead of the desk's."""
    return _verdict(given), max((at - given.pause.since).total_seconds(), 0)


def _verdict(given: Case | Voted) -> str:
    """What is not approved as it was asked is no plain approval."""
    departures = []
    if given.verdict in ("approve", "answer"):
        # A question that is not whole may not fit its answer.
        with suppress(LookupError, TypeError, ValueError):
            departures = format_of(given.pause).departures(given.answer)
    if "rejected" in departures:
        return "partly rejected"
    if given.verdict != "approve":
        return PAST_TENSE[given.verdict]
    return next((word for word in ("edited", "lowered") if word in departures), "approved")


def _decision_figures(taken: list[tuple[str, float]]) -> dict[str, Any]:
    """Percentiles are interpolated between neighbours, as a spreadsheet's PERCENTILE does."""
    verdicts, seconds = Counter(verdict for verdict, _ in taken), [length for _, length in taken]
    deciles = quantiles(seconds, n=10, method="inclusive") if len(seconds) > 1 else seconds * 9
    changed = verdicts["edited"] + verdicts["lowered"] + verdicts["partly rejected"]
    judged = verdicts["approved"] + changed + verdicts["rejected"]
    return {
        "decisions": len(taken),
        "approval_rate": verdicts["approved"] / judged if judged else None,
        "median_seconds": round(deciles[4], 3) if deciles else None,
        "p90_seconds": round(deciles[8], 3) if deciles else None,
        "approved_or_rejected": judged,
        "changed": changed,
    }
