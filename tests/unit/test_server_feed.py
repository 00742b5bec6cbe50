"""The feed of a server misses no change, though threads change between the pages that it reads."""

import json
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from pausedesk.connections.server import feed

# A thread is written some seconds after the last write. Its time can be that of a moment ago, as in a late commit.
WRITE = st.tuples(st.integers(0, 11), st.sampled_from([0.001, 1, 100]), st.sampled_from([0, 0, 5]))


class Listing:
    """Answers searches as a server does. Before each, it makes the next of the writes that are `meanwhile`."""

    def __init__(self):
        self.rows, self.clock, self.meanwhile = {}, datetime(2026, 1, 1, tzinfo=UTC), []

    def write(self, thread, later, lateness):
        self.clock += timedelta(seconds=later)
        moment = (self.clock - timedelta(seconds=lateness)).isoformat(timespec="microseconds")
        moment = max(moment, self.rows.get(str(thread), {}).get("updated_at", ""))
        self.rows[str(thread)] = {"thread_id": str(thread), "updated_at": moment, "status": str(self.clock)}

    def search(self, by, limit, offset=0):
        if self.meanwhile:
            self.write(*self.meanwhile.pop())
        return sorted(self.rows.values(), key=lambda row: row["updated_at"], reverse=True)[offset : offset + limit]


@given(st.lists(st.tuples(st.lists(WRITE, max_size=12), st.lists(WRITE, max_size=3)), max_size=6))
def test_the_last_write_of_every_thread_is_told_of(rounds):
    server, known = Listing(), {}
    following = feed.ServerFeed(server)
    cursor = following.start()
    with patch.multiple(feed, PAGE=3, _SLACK=1):
        for before, meanwhile in [*rounds, ([], [])]:
            for write in before:
                server.write(*write)
            server.meanwhile = list(meanwhile)
            changed, cursor, _ = following.changed(json.loads(json.dumps(cursor)))
            known |= {key: server.rows[key] for key in changed}
        assert (known, following.changed(cursor).thread_ids) == (server.rows, [])
