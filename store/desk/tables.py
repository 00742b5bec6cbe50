"""The desk database's tables. A change here needs a migration in `migrations/versions/`."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text

from pausedesk.store.desk.columns import JSON, Moment, Written, WrittenJson, flags, optional, primary, required

# The decisions that keep others off a pause which the checkpoint store still shows. Once a decision has reached the
# graph, the store itself does that; if the same pause comes back, as after a rejected answer, it is open again.
STANDING = "(status = 'recorded' OR (status = 'applied' AND verdict = 'refuse'))"
UNSENT = sa.text("sent_at IS NULL")
AUTOMATIC = sa.text("automatic")
IN_A_TEAM = sa.text("team IS NOT NULL")
IN_FILES = sa.text("in_files")
OPEN = sa.text("due_at IS NOT NULL")
UNFINISHED = sa.text("status != 'done'")


def _unique_where(name: str, condition: str, *columns: str) -> Index:
    where = sa.text(condition)
    return Index(name, *columns, unique=True, sqlite_where=where, postgresql_where=where)


metadata = sa.MetaData()

# The index: a cache that can be deleted. A view is one checkpoint store as one set of graphs and settings reads it.

views = Table(
    "desk_views",
    metadata,
    Column("id", Integer, primary_key=True),
    *required(Text, "store", "signature"),
    *optional(JSON, "cursor", "scan"),
    *required(Moment, "opened_at"),
    Column("version", BigInteger, nullable=False, server_default="0"),
    Column("last_removal", BigInteger, nullable=False, server_default="0"),
    Index("desk_views_name", "store", "signature", unique=True),
    sqlite_autoincrement=True,
)

threads = Table(
    "desk_threads",
    metadata,
    Column("view", Integer, primary_key=True),
    Column("thread_id", Text, primary_key=True),
    *required(Text, "status"),
    *required(Written, "summary", "search"),
    *optional(Text, "graph", "owner", "team", "bookmark"),
    *required(Moment, "created_at", "updated_at"),
    Column("version", BigInteger, nullable=False, server_default="0"),
    Index("desk_threads_recent", "view", "updated_at"),
    Index("desk_threads_graph", "view", "graph", "updated_at"),
    Index("desk_threads_open", "view", "thread_id", sqlite_where=UNFINISHED, postgresql_where=UNFINISHED),
    sqlite_with_rowid=False,
)

pauses = Table(
    "desk_pauses",
    metadata,
    Column("id", Text, primary_key=True),
    Column("view", Integer, primary_key=True),
    *required(Text, "thread_id", "lane", "kind", "status", "checkpoint_ns", "checkpoint_id"),
    *required(Written, "title", "search"),
    *optional(Written, "customer"),
    *optional(Text, "interrupt_id", "graph", "owner", "team", "currency"),
    *required(Integer, "risk", "needed"),
    *required(BigInteger, "amount"),
    *required(Moment, "since", "due_at"),
    *required(Boolean, "value_cut"),
    *required(JSON, "path"),
    *required(WrittenJson, "value"),
    Column("lapsed_votes", Integer, nullable=False, server_default="0"),
    Column("amount_order", BigInteger, nullable=False, server_default="0"),
    *optional(Text, "escalate_to"),
    # Each role that a voter needs, between line breaks.
    Column("roles", Text, nullable=False, server_default=""),
    # A rule is about to approve it.
    *flags("automatic"),
    Index("desk_pauses_automatic", "view", "lane", sqlite_where=AUTOMATIC, postgresql_where=AUTOMATIC),
    Index("desk_pauses_thread", "view", "thread_id"),
    Index("desk_pauses_owner", "view", "owner", sqlite_where=IN_A_TEAM, postgresql_where=IN_A_TEAM),
    # It holds what a list is filtered by and adds up, so that a search reads no row that it does not show.
    Index(
        "desk_pauses_since",
        *("view", "lane", "since", "id"),
        *("status", "team", "owner", "currency", "risk", "amount", "search"),
    ),
    Index("desk_pauses_amount", "view", "lane", "amount_order", "id"),
    Index("desk_pauses_risk", "view", "lane", "risk", "id"),
    Index("desk_pauses_due", "view", "lane", "due_at", "id"),
)

# How many pauses there are of each kind, and for how much. Triggers on `desk_pauses` keep it.
counts = Table(
    "desk_counts",
    metadata,
    Column("kind", Text, primary_key=True),
    *required(Integer, "view", "risk", "pauses"),
    *required(Text, "lane", "status"),
    *optional(Text, "team", "graph", "currency"),
    *required(sa.Numeric().with_variant(BigInteger, "sqlite"), "amount"),
    sqlite_with_rowid=False,
)

# Whose each thread is. It is no cache: pruning a thread can take this out of its checkpoints.
owners = Table(
    "desk_owners",
    metadata,
    *primary("store", "thread_id"),
    *optional(Text, "owner", "team"),
    # A hash of each customer whom its questions or its state have named, by which an erasure finds it.
    *optional(Written, "customers"),
    # Of the values that a mask hides in it, as a JSON list.
    *optional(Written, "fingerprints"),
    sqlite_with_rowid=False,
)

# The threads that are erased. One that began after `until` is another thread with the same id.
erasures = Table(
    "desk_erasures",
    metadata,
    *primary("store", "thread_id"),
    *optional(Text, "team"),
    *required(Moment, "at", "until"),
    # Its checkpoints may yet have to be deleted, and the files to be rewritten.
    *flags("in_files"),
    Index("desk_erasures_in_files", "store", "thread_id", sqlite_where=IN_FILES, postgresql_where=IN_FILES),
    sqlite_with_rowid=False,
)

# The parts of the desk whose rows have been encrypted. Each `proof` is its name, sealed, and shows whether a key fits.
encrypted = Table("desk_encrypted", metadata, *primary("name"), *required(Text, "proof"))

stores = Table(
    "desk_stores",
    metadata,
    Column("called", Text, primary_key=True),
    *required(Text, "name", "desk", "address", "database"),
    Column("salt", Text, nullable=False, server_default=""),
)

processes = Table(
    "desk_processes",
    metadata,
    Column("id", Text, primary_key=True),
    *required(Text, "store", "folder", "database", "address", "controls"),
    *required(Moment, "since", "until"),
)

# What people did.

votes = Table(
    "desk_votes",
    metadata,
    Column("id", Integer, primary_key=True),
    *required(Text, "store", "pause_id", "voter", "verdict"),
    *required(Written, "reason"),
    *required(WrittenJson, "answer"),
    *required(Moment, "at"),
    *required(Boolean, "counts"),
    *optional(JSON, "roles"),
    Index("desk_votes_at", "at"),
    Index("desk_votes_pause", "store", "pause_id"),
    _unique_where("desk_votes_once", "counts", "store", "pause_id", "voter"),
)

decisions = Table(
    "desk_decisions",
    metadata,
    Column("id", Integer, primary_key=True),
    *required(Text, "store", "pause_id", "thread_id", "verdict", "tier", "status"),
    *optional(Text, "graph", "owner", "team", "currency"),
    *required(JSON, "path", "decided_by"),
    *required(Written, "title", "reason"),
    *optional(Written, "detail"),
    *required(WrittenJson, "answer", "policy"),
    *optional(BigInteger, "amount"),
    *required(Integer, "attempts"),
    *required(Moment, "asked_at", "decided_at"),
    *optional(Moment, "finished_at"),
    *optional(Text, "cause", "taken_by", "escalated_to"),
    *optional(JSON, "place"),
    *optional(WrittenJson, "edits"),
    *flags("may_have_acted", "forced", "for_application"),
    _unique_where("desk_decisions_once", STANDING, "store", "pause_id"),
    Index("desk_decisions_at", "decided_at"),
    Index("desk_decisions_pause", "store", "pause_id"),
    Index("desk_decisions_thread", "store", "thread_id"),
    Index("desk_decisions_status", "store", "status"),
)

# Each pause that has had a vote, as it was asked. Nothing in it is masked.
questions = Table(
    "desk_questions",
    metadata,
    *primary("store", "pause_id"),
    *required(Text, "thread_id", "kind", "checkpoint_ns", "checkpoint_id"),
    *required(JSON, "path"),
    *required(WrittenJson, "value", "response_schema"),
    *required(Boolean, "is_whole"),
    Index("desk_questions_thread", "store", "thread_id"),
)

comments = Table(
    "desk_comments",
    metadata,
    Column("id", Integer, primary_key=True),
    *required(Text, "store", "pause_id", "thread_id", "author"),
    *required(Written, "text"),
    *optional(Text, "owner", "team"),
    *required(Moment, "at"),
    Index("desk_comments_pause", "store", "pause_id"),
    Index("desk_comments_thread", "store", "thread_id"),
)

keys = Table(
    "desk_keys",
    metadata,
    *primary("store", "pause_id", "person", "kind", "key"),
    *required(Text, "fingerprint"),
    *required(JSON, "result"),
)

# The pauses whose deadline has passed, and has been acted on.
deadlines = Table("desk_deadlines", metadata, *primary("store", "pause_id"))

suspensions = Table(
    "desk_suspensions",
    metadata,
    *primary("store", "rule"),
    *required(Text, "pause_id"),
    *required(Moment, "at"),
)

launches = Table(
    "desk_launches",
    metadata,
    Column("id", Integer, primary_key=True),
    *required(Text, "store", "key", "thread_id", "graph", "owner", "status"),
    *optional(Text, "team", "base"),
    *required(Written, "fingerprint"),
    *optional(Written, "detail"),
    *required(WrittenJson, "input"),
    *optional(JSON, "progress", "origin"),
    *required(Integer, "attempts"),
    *required(Moment, "created_at"),
    *optional(Moment, "finished_at"),
    Index("desk_launches_key", "store", "key", unique=True),
    Index("desk_launches_team", "team", sqlite_where=IN_A_TEAM, postgresql_where=IN_A_TEAM),
    Index("desk_launches_thread", "store", "thread_id"),
    Index("desk_launches_status", "store", "status"),
)

attempts = Table(
    "desk_attempts",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("work_id", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    *required(Moment, "started_at"),
    *required(Boolean, "taken"),
    *optional(Text, "cause"),
    *optional(Written, "error", "traceback"),
)

takes = Table(
    "desk_takes",
    metadata,
    Column("decision", Integer, primary_key=True, autoincrement=False),
    *required(Text, "receipt"),
    *optional(Text, "key"),
    *optional(Written, "error"),
    *required(Moment, "taken_at"),
    *optional(Moment, "ended_at"),
    *optional(WrittenJson, "evidence"),
    *flags("reported"),
    Column("returns", Integer, nullable=False, server_default="0"),
)

# The tool calls that agents have sent. Each is a thread. `AgentRequest` says what the columns hold.
requests = Table(
    "desk_requests",
    metadata,
    Column("id", Text, primary_key=True),
    *required(Text, "store", "caller", "key", "status"),
    *optional(Text, "team", "consumed_key"),
    *required(WrittenJson, "submission"),
    *optional(WrittenJson, "outcome"),
    *optional(Written, "note", "trouble"),
    *required(Moment, "created_at", "deadline_at"),
    *optional(Moment, "due_at", "decided_at", "consumed_at", "reported_at", "closed_at"),
    *required(BigInteger, "version"),
    *flags("is_erased"),
    Index("desk_requests_key", "store", "caller", "key", unique=True),
    Index("desk_requests_version", "store", "version"),
    Index("desk_requests_open", "store", "due_at", "caller", sqlite_where=OPEN, postgresql_where=OPEN),
)

# The stops that an application has said are breakpoints.
breakpoints = Table(
    "desk_breakpoints",
    metadata,
    *primary("store", "pause_id"),
)

claims = Table(
    "desk_claims",
    metadata,
    *primary("store", "pause_id"),
    *required(Text, "holder"),
    *required(Moment, "until"),
)

# Triggers refuse to change or delete a row. `chain.py` says what the columns hold.
audit = Table(
    "desk_audit",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    *required(Moment, "at"),
    *required(Text, "actor", "action", "store", "kept", "hash"),
    Column("digest", Text, nullable=False, server_default=""),
    *optional(Text, "thread_id", "pause_id", "team", "first_hash"),
    Index("desk_audit_thread", "thread_id"),
    Index("desk_audit_pause", "pause_id"),
)

contents = Table(
    "desk_audit_contents",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    *required(Written, "salt", "detail"),
    *optional(Text, "owner"),
)

# A `stamp` stands for how its pause stood when the message was last queued. That is watched `until` then.
posts = Table(
    "desk_posts",
    metadata,
    *primary("store", "pause_id"),
    *required(Text, "channel", "ts", "drawn", "stamp"),
    *required(Moment, "until"),
    Index("desk_posts_until", "store", "until"),
)

invited = Table(
    "desk_invited",
    metadata,
    *primary("person"),
    *required(JSON, "roles", "teams"),
    *required(Text, "link"),
    *required(Moment, "expires_at"),
    *optional(Moment, "used_at"),
    *optional(Text, "used_by"),
)

tokens = Table(
    "desk_tokens",
    metadata,
    Column("id", Text, primary_key=True),
    *required(Text, "hash", "person"),
    *required(JSON, "roles", "teams"),
    *required(Moment, "created_at"),
    *optional(Moment, "expires_at", "revoked_at"),
    *optional(Text, "kind"),
    *optional(Text, "source"),
    Index("desk_tokens_hash", "hash", unique=True),
)

sessions = Table(
    "desk_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    *required(Text, "hash", "person", "no_groups"),
    *required(Written, "id_token"),
    *required(JSON, "groups"),
    *required(Moment, "created_at", "expires_at"),
    *optional(Boolean, "verified"),
    Index("desk_sessions_hash", "hash", unique=True),
)

# The account at the sign-in provider that each name belongs to.
accounts = Table(
    "desk_accounts",
    metadata,
    Column("person", Text, primary_key=True),
    *required(Text, "issuer", "subject", "name_claim"),
)

notices = Table(
    "desk_notices",
    metadata,
    *primary("store", "target", "pause_id", "kind"),
    *required(Integer, "attempts"),
    *required(Moment, "created_at", "next_at"),
    *optional(Moment, "sent_at"),
    *optional(JSON, "data"),
    *optional(Text, "error"),
    *flags("holds"),
    Index("desk_notices_unsent", "store", "sent_at"),
    Index("desk_notices_due", "store", "target", "holds", "next_at", sqlite_where=UNSENT, postgresql_where=UNSENT),
)
