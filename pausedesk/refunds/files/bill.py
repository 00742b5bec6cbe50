"""Read a trade bill that was downloaded from WeChat Pay. It may have any size, since the limits are for uploads."""

import gzip
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta, timezone

from pausedesk.errors import BadInput
from pausedesk.models.refunds import Payment, Payout
from pausedesk.refunds.files.cells import ReadOptions, RowError, errors_prefixed
from pausedesk.refunds.files.delimited import decode
from pausedesk.refunds.files.fields import Fields, read_lines
from pausedesk.refunds.files.payments import payments_in
from pausedesk.refunds.files.reading import FileReading, Line
from pausedesk.refunds.files.table import GZIP, Opened, table_in

BEIJING = timezone(timedelta(hours=8), "Beijing time")


def payments_in_download(data: bytes, name: str) -> list[Payment]:
    """The payments of a SUCCESS or ALL bill. Its refunds are for `refunds_in_bill`."""
    with errors_prefixed(name):
        _check((sheet := payments_in(_reading(data))).errors)
    revoked = {entry.payment_id: "WeChat Pay has revoked it" for _, entry in sheet.taken_back if entry.kind == "hold"}
    return [replace(payment, hold=revoked.get(payment.payment_id, "")) for _, payment in sheet.rows]


def refunds_in_bill(data: bytes, name: str) -> list[Payout]:
    """Each has its merchant's number as `request_id`, and is `pending` unless it had succeeded by the bill's day."""
    found: list[Payout] = []

    def read(line: Line, fields: Fields) -> None:
        payout = Payout(
            provider_id=fields.identifier("refund_id", required=True),
            request_id=fields.identifier("refund_number", required=True),
            payment_ids=(fields.identifier("payment_id"), fields.identifier("other_id")),
            amount=fields.amount("amount_back"),
            currency=fields.currency(),
            status="succeeded" if line.cells["refund_status"] == "SUCCESS" else "pending",
        )
        found.append(payout)

    with errors_prefixed(name):
        reading = _reading(data)
        _check(read_lines(reading, [line for line in reading.lines() if line.fault or "refund" in line.says], read))
    return found


def _reading(data: bytes) -> FileReading:
    text, encoding = decode(gzip.decompress(data) if data.startswith(GZIP) else data, "utf-8")
    table = table_in(Opened(text, encoding), "payments", ReadOptions(), limit=len(text))
    if "refund_number" not in table.header.built_in.columns:
        raise BadInput("it is not a trade bill")
    # Nobody is there to be asked, and the provider looks up each refund that had not succeeded.
    new = FileReading(table, ReadOptions()).open_values
    states = tuple(("退款状态", value, "pending") for at, value in new if table.header.titles[at] == "退款状态")
    return FileReading(table, ReadOptions(means=states))


def _check(errors: Sequence[RowError]) -> None:
    if errors:
        raise BadInput(f"line {errors[0].line}: {errors[0].cause}")
