"""Read a WeChat Pay trade bill, in which payments and their refunds are rows of their own."""

from dataclasses import replace
from datetime import timedelta, timezone

from pausedesk.errors import BadInput
from pausedesk.models.refunds import Payment, Payout
from pausedesk.models.refunds.account import TakenBack
from pausedesk.refunds.files.cells import ReadOptions, Sheet, quoted
from pausedesk.refunds.files.columns import Layout
from pausedesk.refunds.files.fields import Fields, errors_prefixed, read_rows
from pausedesk.refunds.files.table import Table, load_download

BEIJING = timezone(timedelta(hours=8), "Beijing time")
_UNPAID = ("FAIL", "CLOSED", "REFUNDCLOSE")
BILL = Layout(
    names={
        "payment_id": "微信订单号",
        "order_id": "商户订单号",
        "kind": "交易状态",
        "paid_at": "交易时间",
        "customer_id": "用户标识",
        "currency": "货币种类",
        # 应结订单金额 and 退款金额 are net of coupons. The second names are those of older bills.
        "amount": "订单金额, 总金额",
        "amount_refunded": "申请退款金额, 退款金额",
        "refund_id": "微信退款单号",
        "refund_number": "商户退款单号",
        "refund_status": "退款状态",
    },
    required=("payment_id", "order_id", "kind", "paid_at", "amount"),
)


def payments_in_bill(table: Table, options: ReadOptions) -> Sheet[Payment]:
    sheet = Sheet[Payment]([], [], ["It was read as a WeChat Pay trade bill, with times in Beijing"])

    def read(line: int, fields: Fields) -> None:
        kind, payment_id = fields.cells["kind"], fields.identifier("payment_id", required=True)
        at = (local := fields.moment("paid_at")) and local - BEIJING.utcoffset(None)
        if kind == "SUCCESS":
            payment = Payment(
                payment_id=payment_id,
                other_id=fields.identifier("order_id") or None,
                customer_id=fields.identifier("customer_id") or None,
                amount=fields.amount("amount"),
                currency=fields.currency(),
                paid_at=at,
            )
            sheet.rows.append((line, payment))
            return
        if kind == "REVOKED":
            entry = TakenBack(id="revoked", payment_id=payment_id, kind="hold", note="WeChat Pay has revoked it")
        elif kind == "REFUND":
            entry = TakenBack(
                id=fields.identifier("refund_id", required=True),
                payment_id=payment_id,
                amount=0 if fields.cells["refund_status"] in _UNPAID else fields.amount("amount_refunded"),
                currency=fields.currency(),
                at=at,
                number=fields.identifier("refund_number"),
            )
        else:
            raise BadInput(f"交易状态 {quoted(kind)} is none of SUCCESS, REFUND and REVOKED")
        sheet.taken_back.append((line, entry))
        sheet.other_ids[payment_id] = fields.identifier("order_id")

    return replace(sheet, errors=read_rows(table, _in_yuan(options), "paid_at", read))


def refunds_in_bill(data: bytes, name: str) -> list[Payout]:
    """Each has its merchant's number as `request_id`, and is `pending` unless it had succeeded by the bill's day."""
    found: list[Payout] = []

    def read(line: int, fields: Fields) -> None:
        if fields.cells["kind"] == "REFUND":
            payout = Payout(
                provider_id=fields.identifier("refund_id", required=True),
                request_id=fields.identifier("refund_number", required=True),
                payment_ids=(fields.identifier("payment_id"), fields.identifier("order_id")),
                amount=fields.amount("amount_refunded"),
                currency=fields.currency(),
                status="succeeded" if fields.cells["refund_status"] == "SUCCESS" else "pending",
            )
            found.append(payout)

    with errors_prefixed(name):
        options = _in_yuan(ReadOptions(encoding="utf-8"))
        if errors := read_rows(load_download(data, BILL), options, "paid_at", read):
            raise BadInput(f"line {errors[0].line}: {errors[0].cause}")
    return found


def payments_in_download(data: bytes, name: str) -> list[Payment]:
    """The payments of a downloaded SUCCESS or ALL bill. Its refunds are for `refunds_in_bill`."""
    with errors_prefixed(name):
        if errors := (sheet := payments_in_bill(load_download(data, BILL), ReadOptions())).errors:
            raise BadInput(f"line {errors[0].line}: {errors[0].cause}")
    revoked = {entry.payment_id: entry.note for _, entry in sheet.taken_back if entry.kind == "hold"}
    return [replace(payment, hold=revoked.get(payment.payment_id, "")) for _, payment in sheet.rows]


def _in_yuan(options: ReadOptions) -> ReadOptions:
    return replace(options, currency=options.currency or "CNY", unit="major")
