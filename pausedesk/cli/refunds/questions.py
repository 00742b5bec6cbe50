"""Show a file whose layout is not known, with the options that say what it means."""

import shlex
from collections.abc import Iterator

from pausedesk.refunds.files.layouts import COLUMNS
from pausedesk.refunds.files.reading import LABELS, MANY, FileReading
from pausedesk.refunds.import_questions import examples, legend, suggestions, values_of


def questions(reading: FileReading) -> Iterator[str]:
    """The lines to print."""
    table, answers = reading.table, list[str]()
    # A header is known without its punctuation. A colon ends it in --means, and a comma in --unrelated.
    headers = [" ".join(title.replace(":", " ").replace(",", " ").split()) for title in table.header.titles]
    needed, found = reading.open_columns, suggestions(reading) if reading.open_columns else {}
    untold = [at for at in reading.open_headers if at not in (found[name] for name in found.keys() - LABELS)]
    yield from table.notes
    if shown := [at for at, cells in enumerate(table.contents) if cells] if needed else untold:
        yield f"Read as {table.read_as}, the header on line {table.header.row.line} has these columns to ask about:"
        yield from (f"  {headers[at]}: {examples(reading, at)}" for at in shown)
    if needed:
        yield "\nThe desk's columns are:"
        yield from (f"  {column}: {what}" for column, what in COLUMNS[reading.kind].items())
        if "amount" not in found and reading.figures:
            yield f"The amount could be: {', '.join(headers[at] for at in reading.figures)}."
            yield "Once you name it, each value below has its total."
        if "currency" in needed:
            yield "If no column is currency, write --column currency= with no header."
        for column in COLUMNS[reading.kind]:
            if column in needed or (column in found and column not in reading.answers.columns):
                header = headers[found[column]] if column in found else "HEADER"
                answers += [f"--column {shlex.quote(f'{column}={header}')}"]
    if untold:
        yield from _ways_to_answer(reading, {at: headers[at] for at in untold})
        answers += ["--unrelated HEADERS"] * any(map(reading.may_be_unrelated, untold))
        for at in (at for at in untold if not reading.may_be_unrelated(at)):
            is_amount = reading.kind == "payments" and at in reading.figures
            answers += [f"--column {shlex.quote(f'NAME={headers[at]}')}" if is_amount else "--hold-if HEADER"]
    for at in dict.fromkeys(at for at, _ in reading.open_values):
        values = sorted(values_of(reading, at), key=lambda value: bool(value.meaning))
        yield f"\nThe values of {headers[at]}:"
        for value in values[:MANY]:
            facts = f"{value.rows:,} {'row' if value.rows == 1 else 'rows'}", value.total, value.meaning
            yield f"  {value.word or '(empty)'}: {', '.join(filter(None, facts))}"
            answers += [] if value.meaning else [f"--means {shlex.quote(f'{headers[at]}:{value.word}=MEANING')}"]
        if len(values) > MANY:
            yield f"  and {len(values) - MANY:,} more"
    if reading.open_values or untold:
        yield "\nA MEANING is one of:"
        yield from (f"  {meaning}: {what}" for meaning, what in legend(reading).items())
    yield "\nCheck these options, fill in the words in capitals, and add them to the command."
    yield "With --save-layout NAME, later files with these headers need none of them."
    yield "  " + " \\\n  ".join(answers) + "\n"


def _ways_to_answer(reading: FileReading, headers: dict[int, str]) -> Iterator[str]:
    yield f"\nEach of these columns needs your answer: {', '.join(headers.values())}"
    yield "  --means HEADER:VALUE=MEANING  if its values tell whether a row counts"
    yield "  --hold-if HEADER              if anything but nothing or zero there casts doubt on its row"
    if reading.kind == "payments" and not headers.keys().isdisjoint(reading.figures):
        yield "  --column NAME=HEADER          if it is money that went back: amount_refunded in the payment's own row,"
        yield "                                or amount_back in a row of its own"
    yield "  --unrelated HEADER,HEADER     for those that say nothing about whether the money is there"
    if barred := [header for at, header in headers.items() if not reading.may_be_unrelated(at)]:
        yield f"These speak of money that went back, and cannot be unrelated: {', '.join(barred)}"
