"""Where LangGraph's SQLite and PostgreSQL savers lay out their tables differently."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache


@dataclass(frozen=True, eq=False)
class Dialect:
    """Each field is a placeholder for queries. The checkpoints table is `c`, and the writes table `w`."""

    writes: str
    value: str
    checkpoint: str
    """Two columns, for `Snapshot.checkpoint`."""
    ids: str
    """Takes a list of texts, as `k.value`."""
    keys: str
    """Takes a list of triples, as `k.thread_id`, `k.checkpoint_ns` and `k.checkpoint_id`."""
    fence: str
    """Ends a subquery that must be worked out once, before it is joined."""
    marker: str
    task_path: str = "w.task_path"

    @cached_property
    def without_task_path(self) -> "Dialect":
        return replace(self, task_path="''")

    @lru_cache(maxsize=256)  # noqa: B019
    def render(self, query: str) -> str:
        return query.format(**asdict(self)).replace("?", self.marker)


SQLITE = Dialect(
    writes="writes",
    value="w.value",
    checkpoint="c.type, c.checkpoint",
    ids="json_each(?) k",
    keys="""(SELECT json_extract(value, '$[0]') AS thread_id, json_extract(value, '$[1]') AS checkpoint_ns,
        json_extract(value, '$[2]') AS checkpoint_id FROM json_each(?)) k""",
    fence="LIMIT -1 OFFSET 0",
    marker="?",
)

POSTGRES = Dialect(
    writes="checkpoint_writes",
    value="w.blob",
    checkpoint="""(
        SELECT array_agg(ARRAY[convert_to(b.channel, 'UTF8'), convert_to(b.type, 'UTF8'), b.blob])
        FROM jsonb_each_text(c.checkpoint -> 'channel_versions') v CROSS JOIN LATERAL (
            SELECT * FROM checkpoint_blobs
            WHERE thread_id = c.thread_id AND checkpoint_ns = c.checkpoint_ns AND channel = v.key AND version = v.value
            OFFSET 0
        ) b
    ), CAST(c.checkpoint AS TEXT)""",
    ids="jsonb_array_elements_text(CAST(? AS jsonb)) AS k(value)",
    keys="""(SELECT value ->> 0 AS thread_id, value ->> 1 AS checkpoint_ns, value ->> 2 AS checkpoint_id
        FROM jsonb_array_elements(CAST(? AS jsonb))) k""",
    fence="OFFSET 0",
    marker="%s",
)
