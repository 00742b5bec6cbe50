"""Make refund requests from a file's rows. One that may not be due is never taken for a request."""

import re
import unicodedata

from pausedesk.errors import BadInput
from pausedesk.models.data import MAX_REASON_LENGTH
from pausedesk.models.refunds import RefundRequest
from pausedesk.refunds.files.cells import Sheet, quoted
from pausedesk.refunds.files.fields import MADE_REFUND, Fields, names_in, read_lines, skipped
from pausedesk.refunds.files.reading import FileReading, Line


def requests_in(reading: FileReading) -> Sheet[RefundRequest]:
    lines, rows = reading.lines(), []
    wanted = [line for line in lines if line.says.keys() <= {"pay"}]
    others = [line for line in lines if line.fault or line.says.keys() - {"pay"}]
    doubted = {name: line.row.line for line in others for name in names_in(line, reading, "request_id")}

    def read(line: Line, fields: Fields) -> None:
        if (request := _request(fields)).request_id in doubted:
            raise BadInput(f"line {doubted[request.request_id]} has the same request, and may say not to pay it")
        rows.append((line.row.line, request))

    errors, count = read_lines(reading, wanted, read), len(lines) - len(wanted)
    notes = [*reading.notes(), *[skipped(count, "paid or unapproved {}")] * (count > 0)]
    not_due = {name: line.row.line for line in others if line.says for name in names_in(line, reading, "request_id")}
    return Sheet(rows, errors, notes, not_due=not_due, read_as=reading.read_as)


def _request(fields: Fields) -> RefundRequest:
    reason = re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", str(fields.cells["reason"])))
    if len(reason) > MAX_REASON_LENGTH:
        raise BadInput(f"reason is longer than {MAX_REASON_LENGTH:,} characters")
    if MADE_REFUND.fullmatch(request_id := fields.identifier("request_id", required=True)):
        raise BadInput(f"request_id {quoted(request_id)} is how Stripe names a refund that is paid already")
    return RefundRequest(
        request_id=request_id,
        payment_id=fields.identifier("payment_id"),
        amount=fields.amount("amount"),
        currency=fields.currency(),
        reason=reason,
        requested_at=fields.moment("requested_at"),
    )
