"""Statements that are compiled once, and then run on the driver's own connection.

SQLAlchemy takes several times as long over a statement as either database does, and a decision has about thirty.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from pausedesk.store.desk.columns import cipher_of
from pausedesk.store.transactions import Query, fetch_each, send


class Statement:
    """As in SQLAlchemy, an insert or an update sets the columns that its arguments name."""

    def __init__(self, source: Any) -> None:
        # Otherwise an insert on PostgreSQL also returns its key.
        self.source: Any = source.inline() if isinstance(source, sa.Insert) else source
        self._lists = [
            element.key
            for element in sa.sql.visitors.iterate(source)
            if isinstance(element, sa.BindParameter) and element.expanding and element.required
        ]
        self._plans: dict[tuple[object, ...], Plan] = {}

    def plan(self, dialect: sa.Dialect, arguments: Mapping[str, Any]) -> "Plan | None":
        """None for a batch. Each length of a list makes another text, and SQLAlchemy's time does not matter there."""
        if self._lists and any(len(arguments[name]) != 1 for name in self._lists):
            return None
        if (plan := self._plans.get(key := (dialect.name, cipher_of(dialect), *arguments))) is None:
            plan = self._plans[key] = Plan(self.source, dialect, arguments)
        return plan


Call = tuple[Statement | sa.Executable, Mapping[str, Any]]
"""A statement and its arguments."""


def run(connection: sa.Connection, calls: Sequence[Call]) -> list[Sequence[Any]]:
    """The rows of each call. Calls that all have a plan share one round trip."""
    dialect = connection.dialect
    plans = [it.plan(dialect, given) if isinstance(it, Statement) else None for it, given in calls]
    planned = [(plan, plan.query(given)) for plan, (_, given) in zip(plans, calls, strict=True) if plan]
    if len(planned) < len(calls):
        results = (connection.execute(it.source if isinstance(it, Statement) else it, given) for it, given in calls)
        return [result.all() if result.returns_rows else [] for result in results]
    if len(planned) == 1 and not planned[0][0].returns_rows:
        send(connection, *planned[0][1])
        return [[]]
    stored = fetch_each(connection, [query for _, query in planned])
    return [plan.rows(rows) for (plan, _), rows in zip(planned, stored, strict=True)]


class Plan:
    """A statement in one dialect, for one set of argument names."""

    def __init__(self, source: Any, dialect: sa.Dialect, example: Mapping[str, Any]) -> None:
        compiled = source.compile(dialect=dialect, column_keys=list(example))
        state = compiled.construct_expanded_state(example)
        listed_in = {name: key for key, names in state.parameter_expansion.items() for name in names}
        self._text, self._by_position = state.statement, dialect.positional
        self._getters: list[tuple[str, Callable[[Mapping[str, Any]], Any]]] = []
        for name in state.positiontup or state.parameters:
            key = listed_in.get(name, name)
            convert = compiled.binds[key].type.dialect_impl(dialect).bind_processor(dialect) or _unchanged
            getter = (
                _getter(key, convert, name in listed_in) if key in example else _fixed(convert(state.parameters[name]))
            )
            self._getters.append((name, getter))
        columns = list(source.exported_columns)
        self.returns_rows = bool(columns)
        self._row: Any = namedtuple("Row", [str(column.key) for column in columns], rename=True)  # type: ignore[misc]
        readers = (column.type.dialect_impl(dialect).result_processor(dialect, None) for column in columns)
        self._readers = [(position, reader) for position, reader in enumerate(readers) if reader]

    def query(self, arguments: Mapping[str, Any]) -> Query:
        if self._by_position:
            return self._text, [get(arguments) for _, get in self._getters]
        return self._text, {name: get(arguments) for name, get in self._getters}

    def rows(self, stored: Sequence[Any]) -> list[Any]:
        """Each is a named tuple."""
        if not stored:
            return []
        columns: list[Any] = list(zip(*stored, strict=True))
        for position, read in self._readers:
            columns[position] = map(read, columns[position])
        return list(map(self._row._make, zip(*columns, strict=True)))


def _getter(key: str, convert: Callable[[Any], Any], is_list: bool) -> Callable[[Mapping[str, Any]], Any]:
    return (lambda given: convert(given[key][0])) if is_list else (lambda given: convert(given[key]))


def _fixed(value: Any) -> Callable[[Mapping[str, Any]], Any]:
    return lambda _: value


def _unchanged(value: Any) -> Any:
    return value
