"""Import payments or refund requests from a file: read it, show how it was read, and only then load it."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import streamlit as st

from pausedesk.dashboard import downloads, launcher, render, session
from pausedesk.dashboard.identity import sight, who
from pausedesk.dashboard.refunds import draft, import_options, layouts, ledger, mending
from pausedesk.dashboard.refunds.draft import Draft
from pausedesk.dashboard.render import tag
from pausedesk.errors import BadInput
from pausedesk.models.money import show
from pausedesk.models.refunds import Payment, RefundRequest
from pausedesk.refunds.files.cells import MAX_BYTES, MAX_ROWS, Kind, ReadOptions, RowError, Sheet
from pausedesk.refunds.files.layouts import Layout
from pausedesk.refunds.files.payments import Strays
from pausedesk.refunds.files.reading import FileReading
from pausedesk.refunds.files.table import Table
from pausedesk.refunds.import_report import SHOWN, ImportReport

_IMPORTS = ThreadPoolExecutor(thread_name_prefix="pausedesk-import")
KINDS = {
    "Payments": "Columns: payment_id, amount, currency, and optionally customer_id, paid_at and amount_refunded. "
    "Exports of Stripe, PayPal and Shopify, and WeChat Pay's trade bills, load as they are. "
    "Any other file is asked about.",
    "Refund requests": "Columns: request_id, payment_id, amount, currency, and optionally reason and requested_at. "
    "Import the payments first, unless the provider has them: a request for an unknown payment is refused.",
}
_WIDTHS = "3rem minmax(0, 2fr) minmax(0, 2fr) minmax(0, 1.4fr) minmax(0, 2.6fr) 10.5rem"


@dataclass
class _Reading:
    """A file as it was read with one set of options. The session keeps it, so the import loads what was previewed."""

    key: tuple[object, ...]
    name: str
    sheet: Sheet[Any]
    job: Future[ImportReport] | None = None
    """The import. It runs on a thread of its own, so that a second click neither cuts it off nor starts another."""
    done: int = 0
    preview: ImportReport | None = None
    """The dry run."""


def page() -> None:
    desk = session.desk()
    with (bar := render.bar()):
        st.title("Import", anchor=False, width="content")
        render.html(ledger.mode())
        if mending.controls():
            st.session_state.pop("reading", None)
    saved, file = desk.refunds.layouts.all(who()), draft.current()
    with bar:
        layouts.listed(saved)
    st.session_state.setdefault("import-kind", "Refund requests" if file and file.kind == "refunds" else "Payments")
    kind = st.segmented_control("Kind", KINDS, key="import-kind", required=True, label_visibility="collapsed")
    kind = kind or "Payments"
    st.caption(f"{KINDS[kind]} At most {MAX_ROWS:,} rows.")
    if not (file := _file("payments" if kind == "Payments" else "refunds")):
        st.session_state.pop("reading", None)
        return
    try:
        table, options, is_confirmed = import_options.choose(file, saved)
        reading = _read(file, table, options, saved, is_confirmed)
    except BadInput as error:
        render.notice(f"{file.name}: {render.words(str(error), import_options.control)}. Nothing was imported.", "red")
        return
    if reading.job:
        report = _follow(reading, reading.job, len(reading.sheet.rows))
        render.text(reading.sheet.read_as, "muted.text")
        _result(kind, report)
    else:
        _preview(kind, reading, reading.sheet)


def _file(kind: Kind) -> Draft | None:
    look: dict[str, Any] = {"max_upload_size": MAX_BYTES // 2**20, "label_visibility": "collapsed"}
    # Another page empties the uploader too, but calls no `on_change`.
    note_change = partial(st.session_state.__setitem__, "upload-changed", True)
    upload = st.file_uploader("A CSV file or a workbook", key=f"file-{kind}", on_change=note_change, **look)
    if st.session_state.pop("upload-changed", False):
        draft.begin(Draft(kind, upload.name, upload.getvalue()) if upload else None)
    if not (file := draft.current()) or file.kind != kind:
        return None
    if not upload and file.is_over:
        render.text(f"Your last import was of {file.name}.")
    elif not upload:
        with render.bar():
            render.text(f"You were importing {file.name}.")
            if st.button("Discard it"):
                draft.begin(None)
                st.rerun()
    return file


def _read(file: Draft, table: Table, options: ReadOptions, saved: list[Layout], is_confirmed: bool) -> _Reading:
    if earlier := file.answers.get("strays"):
        why = "The file takes money back from these. Choose those that are ids of payments from before it."
        chosen = file.ask(
            "earlier",
            lambda key: st.multiselect("Earlier payments", earlier, key=key, help=why),
            [],
            wording=len(earlier),
        )
        options = replace(options, earlier=tuple(chosen))
    answered = FileReading(table, options, saved, session.desk().refunds.imports.mask.keys)
    if not (is_confirmed or answered.open_columns):
        raise BadInput("check its columns, and tick the box below them")
    key = (file.id, options, sight(who()), repr(answered.saved))
    reading = st.session_state.get("reading")
    # A layout that someone saves meanwhile does not take an import's result off the page.
    if not (isinstance(reading, _Reading) and (reading.key == key or (reading.job and reading.key[:-1] == key[:-1]))):
        try:
            with st.spinner("Reading the file"):
                reading = _Reading(key, file.name, session.desk().refunds.imports.read(who(), answered))
        except Strays as strays:
            if more := [name for name in strays.ids if name not in (earlier or ())]:
                file.answers["strays"] = [*(earlier or ()), *more]
                st.rerun()
            raise
        st.session_state["reading"] = reading
    layouts.offer(answered)
    return reading


def _preview(kind: str, reading: _Reading, sheet: Sheet[Any]) -> None:
    imports, person = session.desk().refunds.imports, who()
    if reading.preview is None:
        with st.spinner("Trying it against the ledger"):
            if kind == "Payments":
                reading.preview = imports.payments(person, reading.name, sheet, dry_run=True)
            else:
                reading.preview = imports.requests(person, sheet, dry_run=True)
    report, what = reading.preview, "Refundable" if kind == "Payments" else "Reserved"
    counts = {"To add": report.added, "Already there": report.unchanged, "Bad rows": len(report.errors)}
    more = {
        "To be refused": len(report.refusals),
        "Earlier payments lowered or held": report.lowered,
        "Refunds of unknown payments": report.strays,
    }
    amounts = {f"{what} in {currency}": show(amount, currency) for currency, amount in sorted(report.totals.items())}
    render.figures({title: f"{n:,}" for title, n in (counts | more).items() if n or title in counts} | amounts)
    for note in (sheet.read_as, *sheet.notes):
        render.notice(note, "blue")
    if report.first:
        middle = ("Payment", "Customer") if kind == "Payments" else ("Request", "Payment")
        last = ("Already refunded", "Paid") if kind == "Payments" else ("Reason", "Requested")
        rows = ((line, *_cells(session.desk().refunds.book.masked(record))) for line, record in report.first)
        with st.container(border=True):
            st.subheader("Preview", anchor=False)
            _table(("Line", *middle, tag("div.number", "Amount"), *last), rows, _WIDTHS, report.added)
    _errors(report.errors)
    _errors(report.refusals, "Requests that the ledger will refuse", "refusals")
    _errors(report.warnings, "Payments to check", "warnings")
    if report.added or report.updated:
        _confirm(kind, reading, sheet, report.added)
    else:
        render.notice("There is nothing new to import.")


def _confirm(kind: str, reading: _Reading, sheet: Sheet[Any], total: int) -> None:
    desk, person, team = session.desk(), who(), None
    if kind != "Payments":
        tone: render.Tone = "orange" if desk.refunds.is_live else "gray"
        asker = f"{person.name} becomes the requester, and so cannot approve these."
        render.notice(f"{asker} Those that the policy makes automatic are paid at once.", tone)
        with st.container(width=300):
            launcher.choose_team("import-team")
        team = st.session_state.get("import-team")
    noun = kind.lower() if total != 1 else kind.lower()[:-1]
    # The button's key depends on the file and its options, so a late click cannot import anything but what was shown.
    if not st.button(
        f"Import {total:,} {noun}" if total else "Update the ledger", key=f"import-{hash(reading.key)}", type="primary"
    ):
        return

    if file := draft.current():
        file.is_over = True

    def advance(rows: int) -> None:
        reading.done += rows

    if kind == "Payments":
        reading.job = _IMPORTS.submit(desk.refunds.imports.payments, person, reading.name, sheet, advance)
    else:
        reading.job = _IMPORTS.submit(desk.refunds.imports.requests, person, sheet, advance, team=team)
    st.rerun()


def _follow(reading: _Reading, job: Future[ImportReport], total: int) -> ImportReport:
    """Show the import's progress until it ends. After a failure, the file can be imported again."""
    bar = st.empty()
    while not wait([job], 0.2).done:
        words = f"{reading.done:,} of {total:,} rows. If this is cut off, import the file again."
        bar.progress(reading.done / max(total, 1), words)
    bar.empty()
    if job.exception():
        reading.job, reading.done = None, 0
    return job.result()


def _result(kind: str, report: ImportReport) -> None:
    render.notice(report.summary(kind.lower()), "orange" if report.errors else "green")
    _errors(report.errors)
    _errors(report.refusals, "Requests that the ledger refused", "refusals")
    _errors(report.warnings, "Payments to check", "warnings")
    if kind != "Payments":
        _starting()
        with st.container(horizontal=True):
            session.link("inbox", "Open the inbox", "inbox")
            session.link("refunds", "See the refunds", "payments")


@session.redrawn(1)
def _starting() -> None:
    if left := session.desk().sources.named(who()).launcher.starting(who()):
        st.caption(f"Threads still starting: {left:,}. That goes on if you leave this page.")


def _errors(errors: list[RowError], title: str = "Rows that are left out", name: str = "row-errors") -> None:
    if not errors:
        return
    errors = [replace(error, cause=render.words(error.cause, import_options.control)) for error in errors]
    with st.container(border=True):
        with render.bar():
            st.subheader(title, anchor=False)
            downloads.buttons(name, lambda _: map(asdict, errors))
        rows = ((error.line, tag("div.text", error.cause)) for error in errors[:SHOWN])
        _table(("Line", "Cause"), rows, "3rem minmax(0, 1fr)", len(errors))


def _cells(record: Payment | RefundRequest) -> tuple[object, ...]:
    amount = tag("div.number", show(record.amount, record.currency))
    at = record.paid_at if isinstance(record, Payment) else record.requested_at
    with suppress(OverflowError):
        at = at and render.local(at)
    # The month is spelled out, so that a wrong date order is seen.
    when = f"{at.day} {at:%b %Y %H:%M %Z}" if at else ""
    if isinstance(record, Payment):
        refunded = show(record.refunded_elsewhere, record.currency) if record.refunded_elsewhere else ""
        return record.payment_id, record.customer_id or "", amount, refunded, when
    return record.request_id, record.payment_id, amount, record.reason, when


def _table(titles: Iterable[object], rows: Iterable[Iterable[object]], widths: str, total: int) -> None:
    render.table(titles, rows, widths)
    if total > SHOWN:
        st.caption(f"The first {SHOWN} of {total:,}.")
