"""`/healthz` and `/metrics`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pausedesk.api.answers import answer, problem
from pausedesk.api.callers import identify
from pausedesk.applying.loops import Activity
from pausedesk.bootstrap.desk import Desk
from pausedesk.errors import DeskError
from pausedesk.models.data import now
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.people import Person

# What each says, and its labels besides `source`.
_GAUGES = {
    "waiting_pauses": ("Questions and breakpoints that wait.",),
    "overdue_pauses": ("Those that are past their deadline.",),
    "oldest_wait_seconds": ("How long the oldest has waited.",),
    "troubled_pauses": ("Nodes that failed or are stuck.",),
    "unapplied": ("Work that is recorded, not applied.", "kind"),
    "webhook_failing": ("1 while an event has failed there.", "endpoint"),
    "webhook_lag_seconds": ("Its oldest unsent event's age.", "endpoint"),
    "loop_failing": ("1 if its last run here failed.", "loop"),
}


def monitoring_routes(desk: Desk, loops: Callable[[], Sequence[Activity]]) -> list[Route]:
    def health(_: Request) -> Response:
        # This route needs no token, and an error's text can quote a thread, so it gives only the names of what fails.
        troubled = [loop for loop in loops() if loop.problem]
        # A restart would not mend one of several sources, and would cut off the others.
        behind = {loop.source for loop in troubled if loop.source and desk.sources.are_several}
        failing = [name for name, works in desk.monitor.databases().items() if not works]
        failing += [loop.name for loop in troubled if loop.source not in behind]
        content = {"status": "failing" if failing else "ok", "failing": failing}
        return answer(content | ({"behind": sorted(behind)} if behind else {}), 503 if failing else 200)

    def metrics(request: Request) -> Response:
        try:
            text = generate_latest(_Collector(desk, identify(desk, request), loops()))
        except DeskError as error:
            return problem(error)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [Route("/healthz", health), Route("/metrics", metrics)]


@dataclass
class _Collector:
    desk: Desk
    who: Person
    loops: Sequence[Activity]

    def collect(self) -> Iterator[Metric]:
        desk, who = self.desk, self.who
        gauges = {
            name: GaugeMetricFamily(f"pausedesk_{name}", about, labels=["source", *labels])
            for name, (about, *labels) in _GAUGES.items()
        }
        failures = CounterMetricFamily(
            "pausedesk_failures", "Work that failed or went stale.", labels=["source", "kind"]
        )
        seconds = HistogramMetricFamily(
            "pausedesk_apply_seconds", "From a decision to the end of its run.", labels=["source"]
        )
        for source, work in (by_source := desk.monitor.work(who)).items():
            waiting = desk.inbox.totals(who, PauseQuery(source=source))
            figures = {
                "waiting_pauses": waiting.count,
                "overdue_pauses": waiting.overdue,
                "oldest_wait_seconds": _age(waiting.oldest),
                "troubled_pauses": desk.inbox.totals(who, PauseQuery(source=source, lanes=("trouble",))).count,
            }
            for name, figure in figures.items():
                gauges[name].add_metric([source], figure)
            for kind, counts in work.statuses.items():
                gauges["unapplied"].add_metric([source, kind], counts.get("recorded", 0))
                failures.add_metric([source, kind], counts.get("failed", 0) + counts.get("stale", 0))
            buckets = [(str(float(limit)), count) for limit, count in work.applied_within.items()]
            buckets.append(("+Inf", work.statuses["decision"].get("applied", 0)))
            seconds.add_metric([source], buckets, work.seconds_to_apply)
        for opened in desk.sources.opened(who):
            for number, unsent in opened.webhooks.backlogs().items():
                gauges["webhook_failing"].add_metric([opened.name, str(number)], unsent.error is not None)
                gauges["webhook_lag_seconds"].add_metric([opened.name, str(number)], _age(unsent.oldest))
        loops = {(loop.source or "", loop.name): loop for loop in self.loops if loop.source in (None, *by_source)}
        for labels, loop in loops.items():
            gauges["loop_failing"].add_metric(labels, loop.problem is not None)
        yield from (*gauges.values(), failures, seconds)


def _age(moment: datetime | None) -> float:
    return (now() - moment).total_seconds() if moment else 0
