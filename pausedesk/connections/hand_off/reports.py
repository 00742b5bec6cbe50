"""What an application tells the desk of a thread: its rows, if the desk cannot read them, and its breakpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pausedesk.connections.hand_off.follower import Follower
from pausedesk.errors import NotAllowed, NotFound, Refused
from pausedesk.models.hand_off import Position, Report
from pausedesk.models.people import Person, Scope, covers
from pausedesk.models.threads import TEAM_KEY, UNKNOWN_TEAM, Thread
from pausedesk.rules.access import Access, check_team
from pausedesk.sections import SourceSettings
from pausedesk.store.checkpoints.reported import ReportedRows
from pausedesk.store.desk.finding import Finder
from pausedesk.threads.indexer import Indexer
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.tables import Tables


@dataclass(frozen=True)
class Reports:
    access: Access
    rows: ReportedRows
    reader: ThreadReader
    indexer: Indexer
    tables: Tables
    follower: Follower
    settings: SourceSettings

    def report(self, who: Person, report: Report) -> Position:
        scope = self.access.require(who, "report")
        self._check_teams(scope, report)
        if (report.checkpoints or report.forget) and not self.settings.owns_store:
            raise Refused("The desk reads the store in `checkpoints` itself, and never writes reports into it")
        if report.deleted:
            return self._deleted(who, report)
        if report.forget:
            self._forget(who, report.thread_id)
        if report.checkpoints:
            self._add(report)
        elif report.base:
            self.rows.check(report, self.rows.position(report.thread_id), partial(self._is_waiting, report.thread_id))
        if report.breakpoint:
            self.indexer.refresh([report.thread_id], partial(self._declare_breakpoints, who, report.thread_id))
        if report.checkpoints or report.breakpoint:
            self.indexer.refresh([report.thread_id])
        # With `after` and no checkpoints, it says that nothing is new. With neither, it only asks for the position.
        if report.checkpoints or report.after:
            for decision in self.tables.decisions.standing(report.thread_id):
                if decision.is_out:
                    self.tables.takes.change(decision, reported=True)
            self.follower.follow(report.thread_id)
        return self.rows.position(report.thread_id)

    def _add(self, report: Report) -> None:
        """A report of an erased thread is kept only if the thread is no longer finished."""
        erasures, thread_ids = self.tables.erasures, [report.thread_id]
        if was_erased := erasures.of(thread_ids):
            erasures.set_in_files(thread_ids, True)
        self.rows.add(report, partial(self._is_waiting, report.thread_id))
        if was_erased:
            self.rows.forget(report.thread_id, lambda: any(each.is_erased for each in self.reader.threads(thread_ids)))
            erasures.set_in_files(thread_ids, True)

    def _deleted(self, who: Person, report: Report) -> Position:
        """A thread that the desk has never heard of, or can still read itself, is more likely a mistake."""
        thread_id, position = report.thread_id, self.rows.position(report.thread_id)
        is_known = position.heads or Finder(self.tables.database, self.tables.store_name).known([thread_id])
        if not is_known or (position.heads and not self.settings.owns_store):
            raise NotFound(f"The checkpointer has no thread {thread_id!r}")
        if self.settings.owns_store:
            self._forget(who, thread_id, lambda: self.rows.require_at(thread_id, report.after))
        return self.rows.position(thread_id)

    def _is_waiting(self, thread_id: str) -> bool:
        """Whether the thread has a pause, and no application has taken a decision to run it on."""
        is_out = any(decision.is_out for decision in self.tables.decisions.standing(thread_id))
        return not is_out and any(thread.pauses for thread in self.reader.read([thread_id]))

    def _forget(self, who: Person, thread_id: str, is_due: Callable[[], bool] = lambda: True) -> None:
        found = self.reader.read([thread_id])
        self.rows.forget(thread_id, is_due)
        for thread in found:
            detail = {"open": ["/".join(pause.path) for pause in thread.pauses]}
            self.tables.trail.note(who.name, "forgotten", detail, None, thread)
        self.indexer.refresh([thread_id])
        self.follower.follow(thread_id, patient=False)

    def _check_teams(self, scope: Scope | None, report: Report) -> None:
        if scope and (closed := [each for each in self.reader.read([report.thread_id]) if not covers(scope, each)]):
            if closed[0].team == UNKNOWN_TEAM:
                raise NotAllowed(f"The thread {report.thread_id!r} has lost its team. It needs the team {UNKNOWN_TEAM}")
            raise NotAllowed(f"The thread {report.thread_id!r} belongs to a team that {scope.name} is not in")
        for entry in report.checkpoints if scope else ():
            team = entry.metadata.get(TEAM_KEY) or entry.metadata.get(self.settings.team_key)
            check_team(scope, None if team is None else str(team))

    def _declare_breakpoints(self, who: Person, thread_id: str, found: list[Thread]) -> None:
        if not found:
            raise NotFound(f"There is no thread {thread_id!r}")
        stops = [pause for pause in found[0].pauses if pause.kind in ("stuck", "breakpoint")]
        if not stops:
            raise Refused(f"The thread is {found[0].status}, and does not stand before any node")
        for pause in stops:
            if not self.tables.takes.breakpoints([pause.id]):
                self.tables.takes.add_breakpoint(pause.id)
                self.tables.trail.note(who.name, "breakpoint", {"node": "/".join(pause.path)}, pause.id, found[0])
