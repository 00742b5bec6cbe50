"""Show a file whose layout is not known, with the options that say what it means."""

import shlex
from collections.abc import Iterator

from pausedesk.refunds.files.layouts import COLUMNS, MEANINGS, REQUIRED
from pausedesk.refunds.files.reading import Reading
from pausedesk.refunds.import_questions import MANY, examples, suggestions, values_of


def questions(reading: Reading, masked: frozenset[str]) -> Iterator[str]:
    """The lines to print."""
    table, answers = reading.table, list[str]()
    # A header is known without its punctuation, and the first colon ends it.
    headers = [" ".join(title.replace(":", " ").split()) for title in table.header.titles]
    yield from table.notes
    if needed := reading.open_columns:
        yield f"Read as {table.read_as}, the header on line {table.header.row.line} has these columns:"
        for at in (at for at, cells in enumerate(table.contents) if cells):
            yield f"  {headers[at]}: {examples(reading, at, masked)}"
        yield "\nThe desk's columns are:"
        yield from (f"  {column}: {what}" for column, what in COLUMNS[reading.kind].items())
        found = {column: headers[at] for column, at in suggestions(reading).items()}
        if "amount" not in found and reading.figures:
            yield f"The amount could be: {', '.join(headers[at] for at in reading.figures)}."
            yield "Once you name it, each value below has its total."
        for column in (column for column in needed if column not in REQUIRED[reading.kind]):
            yield f"If no column is {column}, write --column {column}= with no header."
        yield "If another column tells whether a row counts, give each of its values with --means."
        yield "If anything at all in a column casts doubt on its row, name it with --hold-if."
        for column in COLUMNS[reading.kind]:
            if column in needed or (column in found and column not in reading.answers.columns):
                answers += [f"--column {shlex.quote(f'{column}=' + found.get(column, 'HEADER'))}"]
    for at in dict.fromkeys(at for at, _ in reading.open_values):
        values = sorted(values_of(reading, at), key=lambda value: bool(value.meaning))
        yield f"\nThe values of {headers[at]}:"
        for value in values[:MANY]:
            facts = f"{value.rows:,} {'row' if value.rows == 1 else 'rows'}", value.total, value.meaning
            yield f"  {value.word or '(empty)'}: {', '.join(filter(None, facts))}"
            answers += [] if value.meaning else [f"--means {shlex.quote(f'{headers[at]}:{value.word}=MEANING')}"]
        if len(values) > MANY:
            yield f"  and {len(values) - MANY:,} more"
    if reading.open_values:
        yield "\nA MEANING is one of:"
        yield from (f"  {meaning}: {what}" for meaning, what in MEANINGS[reading.kind].items())
    yield "\nCheck these options, fill in the words in capitals, and add them to the command."
    yield "With --save-layout NAME, later files with these headers need none of them."
    yield "  " + " \\\n  ".join(answers) + "\n"
