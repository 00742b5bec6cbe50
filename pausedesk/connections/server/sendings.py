"""Settles whether the server got a request whose sender timed out or died.

Nothing is sent again until that is known.
"""

from dataclasses import dataclass
from datetime import timedelta

from pausedesk.connections.server import evidence
from pausedesk.connections.server.client import Server
from pausedesk.connections.server.reading import ServerReading
from pausedesk.connections.server.runs import carrying
from pausedesk.models.data import digest, now
from pausedesk.models.decisions import Decision, Launch
from pausedesk.models.runs import Failure
from pausedesk.store.desk.attempts import Work
from pausedesk.threads.tables import Tables

_DESK_ENDED = Failure("cut_off", "The desk's process ended, which does not stop a run on the server")


def mark_of(work: Work) -> str:
    """Names a decision or a launch in a run's signature. The hash keeps apart the ids of different desks."""
    if isinstance(work, Decision):
        return f"decision {work.id} {digest([work.pause_id, work.decided_at.timestamp()])}"
    return f"launch {work.id} {digest([work.thread_id, work.created_at.timestamp()])}"


@dataclass(frozen=True)
class Sendings:
    tables: Tables
    lost_after: timedelta
    """A request that has made no run this long after its attempt began never will."""

    def recorded(self, thread_id: str) -> list[Work]:
        work: list[Decision | Launch] = [
            *self.tables.launches.of_thread(thread_id),
            *self.tables.decisions.standing(thread_id),
        ]
        return [each for each in work if each.status == "recorded"]

    def catch_up(self, server: Server, thread_id: str, reading: ServerReading) -> bool:
        """Write down what became of the thread's earlier attempts. False while one may still be on its way.

        The caller holds the thread, and none of its runs is active.
        """
        known = True
        for work in self.recorded(thread_id):
            if not (attempts := self.tables.attempts.of(work)):
                continue
            marks, latest = [mark_of(work)], attempts[-1]
            sent = carrying(reading.runs, marks)
            is_taken, failure = bool(sent), None
            place = work.place if isinstance(work, Decision) else {}
            if (key := place.get("interrupt_id")) and (last := sent or carrying(reading.runs, marks, "asks")):
                run = evidence.of_run(server, reading, last, [place])
                is_taken, failure = key in run.taken, run.failures.get(key)
            if failure and failure.cause != "error":
                self.tables.attempts.note_failure(work, failure)
            elif latest.cause is None:
                # So a crash of the desk does not use up the work's three attempts.
                self.tables.attempts.note_failure(work, _DESK_ENDED)
            if is_taken:
                self.tables.attempts.note_taken(work)
            known = known and bool(sent or now() - latest.started_at >= self.lost_after)
        return known
