"""Keeps the rows that applications report, in the desk's own checkpoint store."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pausedesk.errors import BadInput, OutOfOrder, ThreadConflict
from pausedesk.guard.values import hash_of
from pausedesk.models.data import digest, plain, storable
from pausedesk.models.hand_off import Position, Report, Reported
from pausedesk.store.checkpoints.lineage import has_unique_versions, may_follow
from pausedesk.store.checkpoints.locks import Locks
from pausedesk.store.checkpoints.log import StoredLog
from pausedesk.store.checkpoints.metadata import sealed
from pausedesk.store.checkpoints.savers import DeskSaver
from pausedesk.store.checkpoints.store import CheckpointStore
from pausedesk.store.checkpoints.tasks import ERROR, INTERRUPT, RESUME, config_at

# The step before the parent's head is included, because its last rows can be saved after that head.
_SINCE = """SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ''
    ORDER BY checkpoint_id DESC LIMIT 2"""
_FROM = "SELECT checkpoint_ns, checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_id >= ?"
_REPORTED_SINCE = "The thread has been reported since. Ask for the position, and report again"


class ReportedRows:
    def __init__(self, store: CheckpointStore, locks: Locks) -> None:
        self._store = store
        self._locks = locks

    def position(self, thread_id: str) -> Position:
        """Comes from the rows themselves, so it stays true even if the store is lost or restored."""
        with self._store.snapshot() as snapshot:
            since = min((row[0] for row in snapshot.rows(_SINCE, thread_id)), default="")
            log = StoredLog(snapshot, thread_id)
            log.tasks(rows := log.saved([tuple(row) for row in snapshot.rows(_FROM, thread_id, since)]), ())
        known = {row.id: hash_of((task, channel, value) for task, _, channel, value in row.writes) for row in rows}
        return Position(position=digest(known), since=since, known=known, heads={row.ns: row.id for row in rows})

    def check(self, report: Report, here: Position, is_waiting: Callable[[], bool]) -> None:
        """Raise unless the report goes on from the desk's thread. `is_waiting` says if a question would be lost."""
        roots = [entry for entry in (report.base, *report.checkpoints) if entry and not entry.ns]
        base = next((entry for entry in roots if entry.checkpoint), None)
        if not (head_id := here.heads.get("")) or base is None or any(entry.id == head_id for entry in roots):
            return
        if report.after != here.position:
            raise OutOfOrder(_REPORTED_SINCE)
        with self._store.snapshot() as snapshot:
            log = StoredLog(snapshot, report.thread_id)
            if base.id > head_id and base.parent_id and log.saved([("", base.parent_id)]):
                return
            heads = log.loaded(log.saved([("", head_id)]))
        if not any(may_follow(head, base) and (has_unique_versions(head) or not is_waiting()) for head in heads):
            raise ThreadConflict(
                f"The desk has another thread {report.thread_id!r}: this saver's does not go on from its checkpoint "
                f"{head_id}. If two applications use the id, give one of them other ids or another desk. If the "
                "desk's thread is gone for good, report with replace=True, which drops it with any open question"
            )

    def add(self, report: Report, is_waiting: Callable[[], bool]) -> None:
        """Store what is new, all or nothing."""
        with self._hold(report.thread_id) as saver:
            self.check(report, here := self.position(report.thread_id), is_waiting)
            # A checkpoint can come twice, and then its later entry has its writes.
            latest = {entry.id: entry for entry in report.checkpoints if entry.id >= here.since}
            new = [entry for entry in latest.values() if here.known.get(entry.id) != hash_of(plain(entry.writes))]
            # The first report of a thread has nothing to come after.
            if new and report.after != here.position and here.known:
                raise OutOfOrder(_REPORTED_SINCE)
            whole = {*here.known, *(entry.id for entry in report.checkpoints if entry.checkpoint)}
            if missing := [entry.id for entry in new if entry.id not in whole]:
                raise BadInput(f"The desk does not have the checkpoint {missing[0]}, so its writes cannot come alone")
            try:
                with saver.all_or_nothing():
                    for entry in report.checkpoints if new else ():
                        if entry.id >= here.since:
                            _put(saver, report.thread_id, entry)
            except (TypeError, ValueError, RecursionError) as error:
                raise BadInput(f"The report holds a value that a checkpoint cannot: {error}") from None

    def require_at(self, thread_id: str, position: str | None) -> bool:
        if position != self.position(thread_id).position:
            raise OutOfOrder(_REPORTED_SINCE)
        return True

    def forget(self, thread_id: str, is_due: Callable[[], bool] = lambda: True) -> None:
        """`is_due` is asked while the thread is held."""
        with self._hold(thread_id) as saver:
            if is_due():
                with saver.all_or_nothing():
                    saver.delete_thread(thread_id)

    @contextmanager
    def _hold(self, thread_id: str) -> Iterator[DeskSaver]:
        with self._locks.hold(thread_id) as saver:
            if saver is None:
                raise OutOfOrder(
                    "Another report of this thread is being stored. Ask for the position, and report again"
                )
            yield saver


def _put(saver: DeskSaver, thread_id: str, entry: Reported) -> None:
    if entry.checkpoint:
        content: Any = plain(dict(entry.checkpoint)) | {"id": entry.id}
        # PostgreSQL keeps a state's own texts as JSON, which cannot hold every character.
        content["channel_values"] = {
            key: storable(value) if isinstance(value, str) else value
            for key, value in content["channel_values"].items()
        }
        parent = config_at(thread_id, entry.ns, entry.parent_id)
        saver.put(parent, content, sealed(plain(entry.metadata)), content["channel_versions"])
    for task_id, writes in _groups(plain(entry.writes)):
        saver.put_writes(config_at(thread_id, entry.ns, entry.id), writes, task_id)


def _groups(writes: Sequence[Sequence[Any]]) -> list[tuple[str, list[tuple[str, Any]]]]:
    """A saver replaces a task's question, answers and error only if they come without its other writes."""
    groups: dict[tuple[str, bool], list[tuple[str, Any]]] = {}
    for task_id, channel, value in writes:
        groups.setdefault((task_id, channel in (INTERRUPT, RESUME, ERROR)), []).append((channel, value))
    return [(task_id, group) for (task_id, _), group in groups.items()]
