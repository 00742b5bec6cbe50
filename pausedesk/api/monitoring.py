"""`/healthz` and `/metrics`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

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


def monitoring_routes(desk: Desk, loops: Callable[[], Sequence[Activity]]) -> list[Route]:
    def health(_: Request) -> Response:
        # This route needs no token, and an error's text can quote a thread, so it gives only the names of what fails.
        checks = desk.monitor.databases() | {loop.name: loop.problem is None for loop in loops()}
        failing = [name for name, works in checks.items() if not works]
        return answer({"status": "failing" if failing else "ok", "failing": failing}, 503 if failing else 200)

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
        waiting = self.desk.inbox.totals(self.who, PauseQuery())
        trouble = self.desk.inbox.totals(self.who, PauseQuery(lanes=("trouble",)))
        oldest = (now() - waiting.oldest).total_seconds() if waiting.oldest else 0
        yield GaugeMetricFamily("pausedesk_waiting_pauses", "Questions and breakpoints that wait.", waiting.count)
        yield GaugeMetricFamily("pausedesk_overdue_pauses", "Those that are past their deadline.", waiting.overdue)
        yield GaugeMetricFamily("pausedesk_oldest_wait_seconds", "How long the oldest has waited.", oldest)
        yield GaugeMetricFamily("pausedesk_troubled_pauses", "Nodes that failed or are stuck.", trouble.count)

        work = self.desk.monitor.work(self.who)
        backlog = GaugeMetricFamily("pausedesk_unapplied", "Work that is recorded, not applied.", labels=["kind"])
        failures = CounterMetricFamily("pausedesk_failures", "Work that failed or went stale.", labels=["kind"])
        for kind, counts in work.statuses.items():
            backlog.add_metric([kind], counts.get("recorded", 0))
            failures.add_metric([kind], counts.get("failed", 0) + counts.get("stale", 0))
        yield from (backlog, failures)
        buckets = [(str(float(seconds)), count) for seconds, count in work.applied_within.items()]
        buckets.append(("+Inf", work.statuses["decision"].get("applied", 0)))
        yield HistogramMetricFamily(
            "pausedesk_apply_seconds", "From a decision to the end of its run.", buckets, work.seconds_to_apply
        )

        down = GaugeMetricFamily("pausedesk_webhook_failing", "1 while an event has failed there.", labels=["endpoint"])
        lag = GaugeMetricFamily("pausedesk_webhook_lag_seconds", "Its oldest unsent event's age.", labels=["endpoint"])
        for number, unsent in self.desk.webhooks.backlogs().items():
            down.add_metric([str(number)], unsent.error is not None)
            lag.add_metric([str(number)], (now() - unsent.oldest).total_seconds() if unsent.oldest else 0)
        yield from (down, lag)

        failing = GaugeMetricFamily("pausedesk_loop_failing", "1 if its last run here failed.", labels=["loop"])
        for loop in self.loops:
            failing.add_metric([loop.name], loop.problem is not None)
        yield failing
