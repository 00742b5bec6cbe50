"""The controls that say how a file is to be read."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from pausedesk.dashboard import render, session
from pausedesk.dashboard.refunds.draft import Draft
from pausedesk.dashboard.render import tag
from pausedesk.errors import Option
from pausedesk.refunds.files.cells import ReadOptions
from pausedesk.refunds.files.layouts import COLUMNS, MEANINGS, Layout
from pausedesk.refunds.files.reading import MANY, FileReading
from pausedesk.refunds.files.table import Table, open_file, table_in
from pausedesk.refunds.import_questions import examples, legend, suggestions, values_of

# By the command line's name for it, each control's label.
_LABELS = {
    "decimal": "Decimal mark",
    "date-order": "Dates",
    "unit": "Amounts",
    "currency": "Currency",
    "sheet": "Sheet",
    "encoding": "Encoding",
    "column": "Columns",
    "earlier": "Earlier payments",
}
_CHOICES: dict[str, dict[Any, str]] = {
    "decimal": {"point": "Point: 1,234.50", "comma": "Comma: 1.234,50"},
    "date-order": {"dmy": "Day first: 25/03/2011", "mdy": "Month first: 03/25/2011"},
    "unit": {"major": "Whole units: 4071 is $4,071.00", "minor": "Cents: 4071 is $40.71"},
}
_NONE = -1


def choose(draft: Draft, saved: list[Layout]) -> tuple[Table, ReadOptions, bool]:
    """Draw the controls. Gives the file's table, the answers, and whether the person has confirmed its columns."""

    def pick(flag: str) -> Any:
        choices, label = _CHOICES[flag], _LABELS[flag]
        return draft.ask(
            flag,
            lambda key: st.selectbox(
                label, choices, None, choices.__getitem__, key, placeholder="From the file", width=230
            ),
        )

    def write(flag: str) -> str | None:
        look: dict[str, Any] = {"placeholder": "From the file", "max_chars": 40, "width": 130}
        return draft.ask(flag, lambda key: st.text_input(_LABELS[flag], key=key, **look), "").strip() or None

    with st.container(horizontal=True):
        options = ReadOptions(
            decimal=pick("decimal"),
            date_order=pick("date-order"),
            unit=pick("unit"),
            currency=write("currency"),
            sheet=write("sheet"),
            encoding=write("encoding"),
        )
    key = draft.id, options.sheet, options.encoding, [layout.headers for layout in saved]
    if st.session_state.get("import-table", (None,))[0] != key:
        with st.spinner("Reading the file"):
            st.session_state["import-table"] = key, table_in(open_file(draft.data, options), draft.kind, options, saved)
    table = st.session_state["import-table"][1]
    read = partial(FileReading, table, saved=saved, masked=session.desk().refunds.imports.mask.keys)
    options, is_confirmed = _columns(draft, read, options)
    return table, _meanings(draft, read(options), options), is_confirmed


def _columns(
    draft: Draft, read: Callable[[ReadOptions], FileReading], options: ReadOptions
) -> tuple[ReadOptions, bool]:
    """Answers are kept by place, so that they outlast another encoding."""
    plain = read(options)
    table, is_asked = plain.table, bool(plain.open_columns)
    titles, shape = table.header.titles, (table.header.row.line, len(table.header.titles))
    names = dict(enumerate(titles)) | {_NONE: "The file has none"}
    given = {column: _NONE for column, name in plain.answers.columns.items() if not name}
    given |= suggestions(plain) if is_asked else plain.places

    def column(name: str, what: str) -> Any:
        label = name.replace("_", " ").capitalize()
        look: dict[str, Any] = {"placeholder": "Choose", "width": 200, "help": f"{what[0].upper()}{what[1:]}."}
        return draft.ask(
            (name, shape, is_asked),
            lambda key: st.selectbox(label, names, None, names.__getitem__, key, **look),
            given.get(name),
            wording=tuple(titles),
        )

    def several(label: str, what: str, offered: dict[int, str], width: Any = 410) -> tuple[str, ...]:
        look: dict[str, Any] = {"format_func": offered.get, "placeholder": "None", "help": what, "width": width}
        draft.answers[label, shape] = [at for at in draft.answers.get((label, shape), ()) if at in offered]
        places = draft.ask(
            (label, shape),
            lambda key: st.multiselect(label, offered, key=key, select_all=False, **look),
            wording=str(offered),
        )
        return tuple(titles[at] for at in places)

    if is_asked:
        render.notice("The desk does not know this layout. Say what its columns and values mean.", "blue")
    with st.expander(_LABELS["column"], expanded=is_asked or bool(plain.open_headers)):
        render.text(f"Read as {table.read_as}, with the header on line {table.header.row.line}.", "muted.text")
        render.html(render.facts({titles[at]: examples(plain, at) for at, cells in enumerate(table.contents) if cells}))
        with st.container(horizontal=True):
            chosen = {name: column(name, what) for name, what in COLUMNS[draft.kind].items()}
        # An empty box says that there is no such column only where it had one. Otherwise it is no answer.
        said = {
            name: at
            for name, at in chosen.items()
            if (at is not None or name in given) and (is_asked or at != given.get(name))
        }
        columns = tuple((name, "" if at in (None, _NONE) else names[at]) for name, at in said.items())
        if is_asked or plain.open_headers:
            render.text("Every other column, and any that is read as a name, a reason or a date, goes in one of these.")
        with st.container(horizontal=True):
            every = dict(enumerate(titles))
            deciding = several("Its values decide", "You are asked what each of them means.", every)
            hold_if = several("In doubt if filled", "Anything but nothing or zero there casts doubt on its row.", every)
        rest = read(options := replace(options, columns=columns, deciding=deciding, hold_if=hold_if))
        if left := {at: f"{titles[at]}: {examples(rest, at)}" for at in rest.open_headers if rest.may_be_unrelated(at)}:
            what = "A saved layout asks again when one that had few values gets another."
            unrelated = several("Says nothing about whether the money is there", what, left, "stretch")
            options = replace(options, unrelated=unrelated)
        if barred := [titles[at] for at in rest.open_headers if at not in left]:
            amounts = " An amount goes under “Amount refunded” or “Amount back”." * (draft.kind == "payments")
            render.text(f"These speak of money that went back, so they do matter: {', '.join(barred)}.{amounts}")
        is_confirmed = not is_asked or draft.ask(
            ("confirmed", shape), lambda key: st.checkbox("These columns are right", key=key), False
        )
    return options, is_confirmed


def _meanings(draft: Draft, reading: FileReading, options: ReadOptions) -> ReadOptions:
    meanings, means = MEANINGS[draft.kind], []
    if not reading.deciding:
        return options

    def box(key: str, label: str) -> str | None:
        return st.selectbox(
            label, meanings, None, key=key, placeholder="Choose", label_visibility="collapsed", width=210
        )

    is_asked = bool(reading.open_values or reading.answers.values)
    with st.expander("What the values mean", expanded=is_asked):
        render.html(render.facts(legend(reading)))
        for at in reading.deciding:
            fixed = reading.documented.get(reading.table.header.keys[at], {})
            render.text(reading.title(at), "section")
            unanswered = 0
            for value in values_of(reading, at):
                if unanswered == MANY:
                    render.text("More values follow as you answer these.", "muted.text")
                    break
                with render.bar():
                    facts = ", ".join(filter(None, (render.count(value.rows, "row"), value.total)))
                    with st.container(width=320):
                        render.html(tag("div.text", value.text or "(empty)"), tag("div.muted.text", facts))
                    if value.word in fixed:
                        render.text(value.meaning)
                        continue
                    label = render.label(f"{reading.title(at)} {value.word or 'empty'}")
                    meaning = draft.ask((at, value.word), partial(box, label=label), value.meaning)
                    means += [(reading.title(at), value.word, meaning)] if meaning else []
                    unanswered += not meaning
    return replace(options, means=tuple(means))


def control(option: Option) -> str:
    """How the page names an option of the file's reader: by its control, and the choice in that if it has one."""
    choices = _CHOICES.get(option.name, {})
    chosen = "".join(f": {choices[value].partition(':')[0]}" for value in option.values if value in choices)
    return f"“{_LABELS[option.name]}{chosen}”"
