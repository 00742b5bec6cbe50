"""A `Backend` with no SQL, on LangGraph's in-memory saver. It shows what a new source has to provide."""

from collections import Counter
from contextlib import nullcontext
from copy import copy

from pausedesk.models.threads import Thread
from pausedesk.store.checkpoints.changes import Changes
from pausedesk.store.checkpoints.decode import Decoder
from pausedesk.store.checkpoints.log import Saved, tasks_of
from pausedesk.store.checkpoints.pauses import Walk, status_of
from pausedesk.store.checkpoints.tasks import INTERRUPT, RESUME, Head, state_of
from pausedesk.threads.listed_log import ListedLog


class MemoryBackend:
    def __init__(self, saver):
        self.saver = copy(saver)
        self.saver.serde = Decoder(None)

    def read(self, thread_ids, task_names=()):
        logs = (MemoryLog(self.saver, thread_id) for thread_id in thread_ids)
        return [log.thread(task_names) for log in logs if log.rows]

    def unfinished(self, thread_ids):
        return [thread.id for thread in self.read(thread_ids) if thread.pauses]

    def scan(self, after, limit):
        return [key for key in sorted(self.sizes()) if after is None or key > after][:limit]

    def count(self):
        return len(self.sizes())

    def follow(self):
        return MemoryFeed(self.sizes)

    def checkpoints(self, thread_id):
        return nullcontext(MemoryLog(self.saver, thread_id))

    def check(self):
        return []

    def sizes(self):
        """For each thread, a number that grows with every checkpoint, write and answer."""
        sizes = Counter()
        for saved in self.saver.list(None):
            sizes[saved.config["configurable"]["thread_id"]] += 1 + len(repr(saved.pending_writes))
        return dict(sizes)


class MemoryFeed:
    def __init__(self, sizes):
        self.start, self.seen = sizes, None

    def may_have_changed(self):
        before, self.seen = self.seen, self.start()
        return before != self.seen

    def changed(self, cursor):
        return Changes([key for key, size in self.start().items() if cursor.get(key) != size], self.start())

    def overlooked(self, thread_ids, cursor, *, unfinished):
        return [key for key in thread_ids if key not in self.start()]

    def close(self):
        pass


class MemoryLog(ListedLog):
    def __init__(self, saver, thread_id):
        self.saver, self.id, self.rows, latest = saver, thread_id, [], {}
        for saved in sorted(saver.list({"configurable": {"thread_id": thread_id}}), key=lambda s: s.checkpoint["id"]):
            ns, key = saved.config["configurable"]["checkpoint_ns"], saved.checkpoint["id"]
            parent = saved.parent_config and saved.parent_config["configurable"]["checkpoint_id"]
            writes = [
                (task_id, path, channel, saver.serde.loads_typed(value))
                for task_id, channel, value, path in saver.writes.get((thread_id, ns, key), {}).values()
            ]
            content = {"metadata": saved.metadata, "content": saved.checkpoint, "writes": writes}
            self.rows.append(Saved(ns=ns, id=key, parent=parent, previous=latest.get(ns), **content))
            latest[ns] = key
        super().__init__(self.rows, {row.id: tasks_of(row, ()) for row in self.rows})

    def thread(self, task_names):
        heads = {row.ns: Head(row.ns, row.id, row.content, row.metadata, row.writes) for row in self.rows}
        root, first = heads[""], self.rows[0]
        pauses = Walk(self.id, heads, task_names, self._questions).pauses()
        return Thread(
            id=self.id,
            status=status_of(pauses),
            pauses=pauses,
            head=root.id,
            first=first.id,
            metadata=first.metadata | root.metadata,
            values=state_of(root.checkpoint["channel_values"]),
            channels=frozenset(root.checkpoint["channel_versions"]),
        )

    def deltas(self, ns, checkpoint_id, channels):
        place = {"thread_id": self.id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
        return self.saver.get_delta_channel_history(config={"configurable": place}, channels=channels)

    def _questions(self):
        return [(row.ns, write) for row in self.rows for write in row.writes if write[2] in (INTERRUPT, RESUME)]
