"""How many connections the desk's PostgreSQL servers allow it, and how many of those are in use."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from pausedesk.store.connections import outages
from pausedesk.store.transactions import POOLED, fetch

Engine = sa.Engine

# Each limit that there is, of the server, the role and the database, with the connections that count against it.
_LIMITS = """SELECT allowed, used FROM pg_roles me, pg_database here, LATERAL (
        SELECT count(*) AS all_, count(*) FILTER (WHERE usesysid = me.oid) AS mine,
            count(*) FILTER (WHERE datid = here.oid) AS local FROM pg_stat_activity WHERE datid IS NOT NULL
    ) counts, LATERAL (VALUES
        (current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int, all_),
        (rolconnlimit, mine), (datconnlimit, local)
    ) limits (allowed, used)
    WHERE rolname = session_user AND datname = current_database() AND allowed >= 0"""


@dataclass(frozen=True)
class Room:
    engines: Sequence[sa.Engine]

    def allowed(self) -> int:
        return min(allowed for allowed, _, _ in self._limits())

    def is_half_free(self) -> bool:
        """Never behind a pooler, whose own limit cannot be known."""
        return all(2 * used < allowed and not is_pooled for allowed, used, is_pooled in self._limits())

    def _limits(self) -> list[tuple[int, int, bool]]:
        found = []
        for engine in self.engines:
            with outages("database"), engine.connect() as connection:
                found += [(allowed, used, connection.info[POOLED]) for allowed, used in fetch(connection, _LIMITS)]
        return found
