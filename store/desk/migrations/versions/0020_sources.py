"""Add sources and layouts, and tables for the questions, comments, keys and deadlines in the audit trail."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from pausedesk.models.data import as_text, digest, storable

revision = "0020"
down_revision = "0016"

_JSON = sa.JSON().with_variant(sa.Text(), "sqlite")
_LAST_VOTES = "seq IN (SELECT max(seq) FROM desk_audit WHERE action = 'vote' GROUP BY store, pause_id)"
_ACTIONS = {"answer": "value", "refuse": "reject"}


def upgrade() -> None:
    op.add_column("desk_tokens", sa.Column("source", sa.Text))
    op.add_column("desk_stores", sa.Column("salt", sa.Text, nullable=False, server_default=""))
    op.create_table("ledger_layouts", *_key("name"), *_required(_JSON, "content"))
    _questions()
    _comments()
    _keys()
    op.create_table("desk_deadlines", *_key("store", "pause_id"))
    op.execute(
        "INSERT INTO desk_deadlines SELECT DISTINCT store, pause_id FROM desk_audit WHERE action = 'deadline passed'"
    )
    # Fill in what the oldest rows lack, so that no reader has to allow for it.
    op.execute("UPDATE desk_decisions SET place = '{}' WHERE place IS NULL")
    op.execute("UPDATE desk_tokens SET kind = 'unchecked' WHERE kind IS NULL")
    op.execute("UPDATE desk_sessions SET verified = false WHERE verified IS NULL")
    # Such a vote lapses where the policy asks for a role, since nothing shows that its voter had it.
    op.execute("UPDATE desk_votes SET roles = '[]' WHERE roles IS NULL")
    # A first reading that does not go through the pauses first begins again.
    op.execute(
        "UPDATE desk_views SET cursor = NULL, scan = NULL "
        "WHERE CAST(scan AS TEXT) LIKE '{%' AND CAST(scan AS TEXT) NOT LIKE '%\"pauses_first\":%'"
    )


def _questions() -> None:
    """The old table had only those decisions' questions that the trail has masked or cut."""
    op.rename_table("desk_questions", "desk_kept")
    op.create_table(
        "desk_questions",
        *_key("store", "pause_id"),
        *_required(sa.Text, "thread_id", "kind", "checkpoint_ns", "checkpoint_id"),
        *_required(_JSON, "path", "value", "response_schema"),
        *_required(sa.Boolean, "is_whole"),
    )
    op.create_index("desk_questions_thread", "desk_questions", ["store", "thread_id"])
    for entry, detail in _entries(_LAST_VOTES):
        shown, where = detail["shown"], {"store": entry.store, "pause_id": entry.pause_id}
        kind = "breakpoint" if detail["verdict"] in ("continue", "refuse") else "question"
        _insert(
            "desk_questions",
            **where,
            **{name: shown[name] for name in ("checkpoint_ns", "checkpoint_id")},
            **{name: json.dumps(shown.get(name)) for name in ("path", "value", "response_schema")},
            thread_id=entry.thread_id,
            kind="error" if shown["error"] else kind,
            is_whole="••••••" not in (text := as_text(shown["value"])) and len(text) < 20_000,
        )
    op.execute(
        "UPDATE desk_questions SET value = kept.value, response_schema = kept.response_schema, is_whole = true "
        "FROM desk_kept AS kept JOIN desk_decisions AS decided ON decided.id = kept.decision "
        "WHERE decided.store = desk_questions.store AND decided.pause_id = desk_questions.pause_id"
    )
    op.drop_table("desk_kept")


def _comments() -> None:
    op.create_table(
        "desk_comments",
        sa.Column("id", sa.Integer, primary_key=True),
        *_required(sa.Text, "store", "pause_id", "thread_id", "author", "text"),
        *(sa.Column(name, sa.Text) for name in ("owner", "team")),
        *_required(sa.BigInteger, "at"),
    )
    op.create_index("desk_comments_pause", "desk_comments", ["store", "pause_id"])
    for entry, detail in _entries("action = 'comment'"):
        same = {name: getattr(entry, name) for name in ("store", "pause_id", "thread_id", "owner", "team", "at")}
        _insert("desk_comments", **same, author=entry.actor, text=storable(detail["text"]))


def _keys() -> None:
    """An entry does not say what was sent. Where that cannot be worked out, a repeat is refused as a reused key."""
    op.create_table(
        "desk_keys",
        *_key("store", "pause_id", "person", "kind", "key"),
        *_required(sa.Text, "fingerprint"),
        *_required(_JSON, "result"),
    )
    # A decision's entry directly follows that of the vote which completed it.
    following = sa.text("SELECT detail FROM desk_audit WHERE seq = :seq + 1 AND action = 'decision'")
    for entry, detail in _entries("action IN ('vote', 'comment')"):
        if not (key := detail.get("key")):
            continue
        request, result = detail.get("text"), {}
        if entry.action == "vote":
            action, (votes, needed) = _ACTIONS.get(detail["verdict"], detail["verdict"]), detail["tally"]
            request = [action, None, detail["answer"] if action == "value" else None, detail["reason"]]
            decision = json.loads(op.get_bind().scalar(following, {"seq": entry.seq}) or "{}").get("decision")
            voided = detail["voided"] if needed > 1 else []
            result = {"votes": votes, "needed": needed, "voided": voided, "decision": decision}
        _insert(
            "desk_keys",
            store=entry.store,
            pause_id=entry.pause_id,
            person=entry.actor,
            kind=entry.action,
            key=key if "request" in detail else digest(key),
            fingerprint=detail.get("request") or digest([key, request]),
            result=json.dumps(result),
        )


def _entries(where: str) -> Iterator[tuple[sa.Row[Any], dict[str, Any]]]:
    """Each with its detail. A damaged one is left out, so that the desk still opens and `audit verify` names it."""
    select = sa.text(f"SELECT * FROM desk_audit WHERE {where} ORDER BY seq").execution_options(yield_per=1000)
    for entry in op.get_bind().execute(select):
        try:
            detail = dict(json.loads(entry.detail))
        except (TypeError, ValueError):
            continue
        yield entry, detail


def _insert(table: str, **values: Any) -> None:
    marks = ", ".join(f":{name}" for name in values)
    op.get_bind().execute(
        sa.text(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks}) ON CONFLICT DO NOTHING"), values
    )


def _key(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.Text, primary_key=True) for name in names]


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]
