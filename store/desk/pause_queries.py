"""The SQL for a `PauseQuery`.

Building a statement takes longer than running it. So each is built for the shape of a query, and kept, and the words
and positions that differ from one query to the next are its arguments.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from pausedesk.errors import BadInput
from pausedesk.models.data import storable
from pausedesk.models.inbox import RISK_LEVELS, Listed, PauseQuery, Sort
from pausedesk.models.money import as_shown
from pausedesk.models.people import Scope
from pausedesk.models.search import words_of
from pausedesk.store.desk.database import visible
from pausedesk.store.desk.searching import among
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import IN_A_TEAM, claims, counts, pauses, votes

_ORDER: dict[Sort, tuple[sa.Column[Any], bool]] = {
    "oldest": (pauses.c.since, False),
    "newest": (pauses.c.since, True),
    "amount": (pauses.c.amount_order, True),
    "risk": (pauses.c.risk, True),
    "due": (pauses.c.due_at, False),
}
_NOW = sa.bindparam("now", type_=pauses.c.since.type)
# Always true. SQLite would sooner read all of an index that has every column of a query than search a narrower one.
_NEEDS_THE_ROW = sa.func.length(pauses.c.thread_id) >= 0


class _Position(sa.sql.functions.FunctionElement[int]):
    """Where a text has another in it, or 0."""

    type, inherit_cache = sa.Integer(), True


@compiles(_Position)
def _spell_position(element: _Position, compiler: Any, **options: Any) -> str:
    name = "strpos" if compiler.dialect.name == "postgresql" else "instr"
    return f"{name}({compiler.process(element.clauses, **options)})"


def shape_of(query: PauseQuery, sources: int, found: Sequence[str] | None = None) -> tuple[PauseQuery, dict[str, Any]]:
    """What the functions below take in the place of the query, and the arguments for their statements.

    Each of so many sources also needs its `view0` and `store0`, and so on. In an encrypted database, `found` has the
    `rows_with` each word, which are then the arguments in their place.
    """
    words = {f"{'found' if found else 'word'}{at}": word for at, word in enumerate(words_of(query.search))}
    # An amount is rare, and is written into its statement.
    search = " ".join(f"{name}={word * bool(as_shown(word))}" for name, word in words.items())
    shape = replace(
        query,
        source=str(sources),
        search=search,
        thread_id=query.thread_id and "thread",
        after=query.after and "last",
        offset=0,
    )
    words = dict(zip(words, found, strict=True)) if found else words
    return shape, words | {"thread": storable(query.thread_id or ""), "skipped": query.offset} | _last(query)


@lru_cache(maxsize=256)
def page(query: PauseQuery, scope: Scope | None) -> tuple[Statement, Statement]:
    """The queries for a page and its total."""
    column, descending = _ORDER[query.sort]
    key, skipped = sa.type_coerce(column, sa.BigInteger), sa.bindparam("skipped", type_=sa.BigInteger)

    def in_order(select: Any, *columns: Any) -> Any:
        return select.order_by(*(each.desc() if descending else each for each in columns))

    def ids_in(view: Any) -> Any:
        ids = sa.select(pauses.c.id, pauses.c.view, key.label("position")).where(where_of(query, scope, view))
        if query.after:
            position, last = (
                sa.tuple_(key, pauses.c.id),
                sa.tuple_(sa.bindparam("key", type_=sa.BigInteger), _text("last")),
            )
            ids = ids.where(position < last if descending else position > last)
        return in_order(ids, column, pauses.c.id)

    # Select the ids first, which the database can do from an index alone. A large offset then skips index entries and
    # not whole rows. Each source gives its own first ones, so that only those are sorted.
    ids, *others = map(ids_in, _each("view", query))
    if others:
        firsts = sa.union_all(*(each.limit(skipped + query.limit + 1).subquery().select() for each in (ids, *others)))
        ids = in_order((rows := firsts.subquery()).select(), rows.c.position, rows.c.id)
    chosen = ids.limit(query.limit + 1).offset(skipped).subquery()
    is_chosen = sa.and_(pauses.c.id == chosen.c.id, pauses.c.view == chosen.c.view)
    select = sa.select(pauses.c.view, *_columns(query), key.label("position")).join_from(chosen, pauses, is_chosen)
    select = in_order(select, column, pauses.c.id)
    total = sa.func.coalesce(sa.func.sum(_counted(query, scope).c.pauses), 0)
    return Statement(select), Statement(sa.select(sa.cast(total, sa.Integer)))


@lru_cache(maxsize=256)
def totals(query: PauseQuery, scope: Scope | None) -> list[Statement]:
    """The queries for each currency's count and sum, for how many are overdue, and for the oldest ones."""
    rows = _counted(query, scope).c
    count = sa.cast(sa.func.sum(rows.pauses), sa.Integer)
    amount = sa.type_coerce(sa.func.sum(rows.amount), sa.BigInteger)
    oldest = sa.select(pauses.c.since).order_by(pauses.c.since).limit(1)
    selects = (
        sa.select(rows.currency, count, amount).group_by(rows.currency),
        sa.select(sa.func.count()).where(where_of(replace(query, overdue=True), scope)),
        sa.select(
            *(
                oldest.where(where_of(replace(query, lanes=(lane,)), scope, view)).scalar_subquery()
                for lane in query.lanes
                for view in _each("view", query)
            )
        ),
    )
    return [*map(Statement, selects)]


def _counted(query: PauseQuery, scope: Scope | None) -> sa.Subquery:
    """Rows of a currency, a number of pauses and their amount, which together cover the query's pauses."""
    each = sa.select(pauses.c.currency, sa.literal_column("1", sa.Integer).label("pauses"), pauses.c.amount)
    if _particulars(query):
        return each.where(where_of(query, scope)).subquery()
    kept = sa.select(counts.c.currency, counts.c.pauses, counts.c.amount)
    kept = kept.where(*_of_kind(counts, query), counts.c.pauses > 0)
    if scope is None:
        return kept.subquery()
    teams = sorted(scope.teams)
    elsewhere = each.where(IN_A_TEAM, pauses.c.team.not_in(teams))
    parts = [
        kept.where(counts.c.team.is_(None) | counts.c.team.in_(teams)),
        elsewhere.where(*_of_kind(pauses, query, by_lane=False), pauses.c.owner == scope.name, _NEEDS_THE_ROW),
    ]
    if scope.escalation_roles:
        parts.append(
            elsewhere.where(*_of_kind(pauses, query), pauses.c.owner.is_distinct_from(scope.name), _escalated(scope))
        )
    return sa.union_all(*parts).subquery()


def where_of(query: PauseQuery, scope: Scope | None, view: Any = None) -> sa.ColumnElement[bool]:
    """In one of the views, or in all."""
    seen = visible(pauses, scope)
    if scope and scope.escalation_roles:
        seen |= _escalated(scope)
    return sa.and_(*_of_kind(pauses, query, view, by_lane=not query.thread_id), seen, *_particulars(query))


def _each(name: str, query: PauseQuery) -> list[sa.BindParameter[Any]]:
    """The parameter of each source."""
    kind = sa.Integer if name == "view" else sa.Text
    return [sa.bindparam(f"{name}{at}", type_=kind) for at in range(int(query.source or 1))]


def _columns(query: PauseQuery) -> list[Any]:
    views, stores = _each("view", query), _each("store", query)
    store = sa.case(*zip(views, stores, strict=True), value=pauses.c.view) if stores[1:] else stores[0]
    counted = sa.select(sa.func.count()).where(votes.c.store == store, votes.c.pause_id == pauses.c.id, votes.c.counts)
    holder = sa.select(claims.c.holder).where(
        claims.c.store == store, claims.c.until > _NOW, claims.c.pause_id == pauses.c.id
    )
    derived = {"votes": counted.scalar_subquery() - pauses.c.lapsed_votes, "votes_needed": pauses.c.needed}
    known = {**pauses.c, **derived, "claimed_by": holder.scalar_subquery()}
    return [known[field.name] for field in fields(Listed) if field.name not in ("source", "position")]


def _escalated(scope: Scope) -> sa.ColumnElement[bool]:
    return sa.and_(pauses.c.escalate_to.in_(sorted(scope.escalation_roles)), pauses.c.due_at < _NOW)


def _of_kind(
    table: sa.Table, query: PauseQuery, view: Any = None, *, by_lane: bool = True
) -> list[sa.ColumnElement[bool]]:
    """The conditions on the columns that `counts` has too.

    Unless it goes `by_lane`, adding "" keeps the database off the indexes of lanes, and on a narrower one.
    """

    def one_of(column: sa.ColumnElement[str], values: Sequence[Any]) -> sa.ColumnElement[bool]:
        return column == values[0] if len(values) == 1 else column.in_(values)

    conditions = [
        one_of(table.c.view, _each("view", query) if view is None else [view]),
        one_of(table.c.lane if by_lane else table.c.lane + "", query.lanes),
    ]
    if query.statuses:
        conditions.append(one_of(table.c.status, query.statuses))
    exact = {"graph": query.graph, "currency": query.currency}
    conditions += [table.c[name] == storable(value) for name, value in exact.items() if value]
    if query.risk:
        conditions.append(table.c.risk == RISK_LEVELS.index(query.risk))
    return conditions


def _particulars(query: PauseQuery) -> list[sa.ColumnElement[bool]]:
    """The conditions that only a pause's own row can answer."""
    conditions: list[sa.ColumnElement[bool]] = []
    for name, _, amount in (each.partition("=") for each in query.search.split()):
        is_found = name.startswith("found")
        has_word = among(pauses.c.search, _text(name)) if is_found else _Position(pauses.c.search, _text(name)) > 0
        conditions.append(has_word | has_amount(pauses, amount))
    if query.thread_id:
        conditions.append(pauses.c.thread_id == _text("thread"))
    if query.overdue:
        conditions.append(pauses.c.due_at < _NOW)
    if query.claimed_by:
        is_live = claims.c.store.in_(_each("store", query)) & (claims.c.until > _NOW)
        held = sa.select(claims.c.pause_id).where(is_live, claims.c.holder == query.claimed_by)
        conditions.append(pauses.c.id.in_(held))
    return conditions


def has_amount(table: sa.Table, word: str) -> sa.ColumnElement[bool]:
    """Whether a list prints the row's amount as this word of a search."""
    shown = as_shown(word)
    return sa.and_(table.c.amount == shown[0], table.c.currency.in_(shown[1])) if shown else sa.false()


def position_of(query: PauseQuery, scope: Scope | None, pause_id: str) -> sa.Select[Any]:
    key = sa.type_coerce(_ORDER[query.sort][0], sa.BigInteger)
    return sa.select(key).where(where_of(query, scope), pauses.c.id == pause_id)


def count_before(query: PauseQuery, scope: Scope | None, position: int, pause_id: str) -> sa.Select[Any]:
    column, descending = _ORDER[query.sort]
    row = sa.tuple_(sa.type_coerce(column, sa.BigInteger), pauses.c.id)
    here = sa.tuple_(sa.literal(position, sa.BigInteger), sa.literal(pause_id))
    return sa.select(sa.func.count()).where(where_of(query, scope), row > here if descending else row < here)


def cursor(sort: Sort, key: int, pause_id: str) -> str:
    return base64.urlsafe_b64encode(json.dumps([sort, key, pause_id]).encode()).decode().rstrip("=")


def _last(query: PauseQuery) -> dict[str, Any]:
    """The last pause of the page before, from its cursor."""
    if not query.after:
        return {}
    try:
        made_for, key, pause_id = json.loads(base64.urlsafe_b64decode(query.after + "=="))
    except (ValueError, TypeError):
        made_for = None
    if made_for != query.sort or type(key) is not int or abs(key) >= 2**63 or not isinstance(pause_id, str):
        raise BadInput("The cursor is not the `next` of an earlier page with this order")
    return {"key": key, "last": storable(pause_id)}


def _text(name: str) -> sa.BindParameter[str]:
    return sa.bindparam(name, type_=sa.Text)
