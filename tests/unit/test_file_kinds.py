"""An import never invents money. The built-in layouts are those of public exports, and the rows are generated."""

import pytest

from pausedesk.dashboard.refunds.import_options import control
from pausedesk.dashboard.render import words
from pausedesk.errors import BadInput
from pausedesk.models.money import show
from pausedesk.models.refunds.account import admit
from pausedesk.refunds.files.bill import payments_in_download, refunds_in_bill
from pausedesk.refunds.files.cells import MAX_BYTES, MAX_ROWS
from tests.support.wechat import bill
from tests.unit.test_files import payments, records, requests


def refundable(sheet):
    """What an empty ledger would make of it."""
    said = [entry for _, entry in sheet.taken_back]
    accounts = [admit(row, [], [e for e in said if e.payment_id in row.ids])[0] for row in records(sheet)]
    return {account.given.payment_id: account.payment.refundable for account in accounts}


def test_a_shopify_export_gives_only_what_was_received_and_is_still_there():
    sheet = payments(
        "Name,Financial Status,Paid at,Fulfillment Status,Currency,Subtotal,Total,Lineitem name,Cancelled at,"
        "Refunded Amount,Outstanding Balance,Id,Billing Province\n"
        "#1,paid,2026-01-31 10:00:00 -0500,pending,USD,40.00,45.00,Mug,,0.00,0.00,501,NY\n"
        "#1,,,,,,,Spoon,,,,,\n"
        "#2,voided,,,USD,9.00,9.00,Mug,2026-02-01 10:00:00 -0500,0.00,0.00,502,NY\n"
        "#3,partially_refunded,,fulfilled,USD,30.00,30.00,Mug,,10.00,0.00,503,NY\n"
        "#4,pending,,,USD,9.00,9.00,Mug,,0.00,9.00,504,NY\n"
    )
    assert (refundable(sheet), sheet.notes[-1]) == ({"501": 45_00, "503": 20_00}, "2 unpaid rows were skipped")


def test_a_paypal_export_counts_its_refund_rows_against_their_payments():
    sheet = payments(
        "Date,Name,Type,Status,Currency,Gross,Fee,Net,Transaction ID,Reference Txn ID\n"
        '25/03/2026,Generated,Express Checkout Payment,Partially Refunded,GBP,"1,200.00",-3.00,"1,197.00",A1,\n'
        "26/03/2026,Generated,Payment Refund,Completed,GBP,-200.00,0.00,-200.00,A2,A1\n"
        "26/03/2026,Generated,Website Payment,Completed,GBP,50.00,-1.00,49.00,A3,\n"
        "27/03/2026,Generated,Chargeback,Completed,GBP,-50.00,0.00,-50.00,A4,A3\n"
        "28/03/2026,,Bank Deposit to PP Account,Completed,GBP,500.00,0.00,500.00,A5,\n"
    )
    assert refundable(sheet) == {"A1": 1000_00, "A3": 0}


STRIPE = "id,Created date (UTC),Amount,Amount Refunded,Currency,Card Address State,{}\n"


@pytest.mark.parametrize(
    ("column", "fine", "left_out"),
    [
        ("Status", "Paid", "Uncaptured"),
        ("Dispute Status", "won", "lost"),
        ("Dispute Status", "won", "prevented"),
        ("Disputed Amount", "0.00", "5.00"),
        ("Disputed Amount,Dispute Status", "5.00,won", "5.00,needs_response"),
        ("Captured", "TRUE", "FALSE"),
    ],
)
def test_a_stripe_export_gives_only_what_was_captured_and_is_not_disputed(column, fine, left_out):
    sheet = payments(STRIPE.format(column) + f"a,,5.00,0,gbp,NY,{fine}\nb,,5.00,0,gbp,NY,{left_out}\n")
    assert (refundable(sheet), "row was skipped" in sheet.notes[-1]) == ({"a": 5_00}, True)


@pytest.mark.parametrize("column", ["Status", "Captured", "Dispute Status", "Type"])
def test_a_value_that_a_built_in_layout_lacks_is_asked_about(column):
    with pytest.raises(BadInput, match=f"say what the value 'neu' of '{column}' means"):
        payments(text := STRIPE.format(column) + "a,,5.00,0,gbp,NY,Neu\n")
    assert refundable(payments(text, means=((column, "neu", "received"),))) == {"a": 5_00}


def test_a_pending_refund_at_stripe_counts():
    sheet = payments(STRIPE.format("Status") + "a,,5.00,2.00,gbp,NY,Refund pending\nb,,5.00,0,gbp,NY,Refund pending\n")
    assert ([row.refundable for _, row in sheet.rows], [error.line for error in sheet.errors]) == ([3_00], [3])


def test_no_option_hides_what_a_built_in_layout_reads():
    with pytest.raises(BadInput, match="amount_refunded is always 'Amount Refunded'"):
        payments(STRIPE.format("Status") + "a,,5.00,5.00,gbp,NY,Paid\n", columns=(("amount_refunded", ""),))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Refund ID,Payment ID,Amount,Currency\nR1,P1,5.00,GBP\n", "no layout"),
        ("id,amount,charge_id,currency,status\nre_1,20.00,ch_1,usd,succeeded\n", "no layout"),
        ("Credit Note Number,Order ID,Total,Currency\nCN-1,P1,5.00,GBP\n", "no layout"),
        ("id,payment_id,amount,currency,reason\n7,P1,5.00,GBP,Broken\n", "no layout"),
        ("id,amount,currency,_fivetran_synced\nch_1,4071,USD,x\n", "no layout"),
        ("id,amount,currency\nch_1,4071,usd\nch_2,NULL,usd\n", "--unit minor"),
        ("id,amount,currency,amount_refunded\nch_1,4071.0,usd,NULL\n", "--unit minor"),
        ("id,type,amount,currency\na,payment,5.00,GBP\nb,refund,5.00,GBP\n", "does not say which payment"),
        ("id,amount,currency\nch_1,4071,usd\n", r"4,071 USD \(--unit major\) or 40.71 USD"),
    ],
)
def test_a_file_that_gives_cause_to_doubt_its_kind_or_unit_is_asked_about(text, message):
    with pytest.raises(BadInput, match=message) as question:
        payments(text)
    assert "--" not in words(str(question.value), control) and "encoding" not in str(question.value)


def test_stripes_payouts_are_no_payments_and_its_refunds_no_requests():
    for sheet in (
        payments("id,amount\npo_1,5\n", currency="GBP"),
        requests("id,payment,amount\nre_1,p,5\n", currency="GBP"),
    ):
        assert (sheet.rows, "how Stripe names" in sheet.errors[0].cause) == ([], True)


@pytest.mark.parametrize(
    ("rows", "left"),
    [
        (["Payment Refund,Pending,-20.00,B,A"], 80_00),
        (["Payment Refund,Under review,-20.00,B,A"], 80_00),
        (["Payment Refund,Denied,-20.00,B,A"], 100_00),
        (["Chargeback Fee,Completed,-14.00,B,A"], 100_00),
        (["Tax collected by partner,Completed,-1.00,B,A", "Payment Fee,Completed,-1.00,C,A"], 100_00),
        (["Mass Pay Payment,Completed,-9.00,B,", "Postage Payment,Completed,-2.00,C,"], 100_00),
        (["Auto-sweep,Completed,-5.00,B,", "General Account Correction,Completed,1.00,C,"], 100_00),
        (["General PayPal Debit Card Transaction,,-3.00,B,", "Debit Card Cash Back Bonus,,0.10,C,"], 100_00),
        (["General Payment,Placed,5.00,B,", "General Payment,Removed,5.00,C,"], 100_00),
        (["Hold on Balance for Dispute Investigation,Placed,-100.00,B,A"], 0),
        (["Payment Hold,Completed,-100.00,B,A", "Payment Release,Completed,100.00,C,A"], 100_00),
        (["Hold on Balance for Dispute Investigation,Completed,-100.00,B,A"], 0),
        (["Chargeback,Completed,-100.00,B,A", "Chargeback Reversal,Completed,100.00,C,A"], 100_00),
        ([",,-20.00,A,"], 80_00),
        (["Refund,Completed,-20.00,A,"] * 2, 60_00),
    ],
)
def test_what_later_rows_leave_of_a_payment(rows, left):
    header, paid = "Type,Status,Gross,Transaction ID,Reference Txn ID", "Website Payment,Completed,100.00,A,"
    for order in ([paid, *rows], [*rows[::-1], paid]):
        assert refundable(payments("\n".join([header, *order]), currency="GBP")) == {"A": left}


@pytest.mark.parametrize("amount", ["twenty", "#REF!", "", "-1,200.00"])
def test_a_payment_whose_refund_cannot_be_read_is_left_out(amount):
    sheet = payments(f"id,amount,type,refund_of\nA,100.00,payment,\nB,{amount},refund,A\n", currency="GBP")
    assert (sheet.rows, "on line 3 cannot be read" in sheet.errors[0].cause) == ([], True)


def test_the_unit_comes_from_the_option_or_the_header_and_is_not_asked_for_without_cause():
    assert refundable(payments("id,amount,currency,date\na,4071,usd,1767225600\n", unit="minor")) == {"a": 40_71}
    assert refundable(payments("id,amount_cents,currency\na,4071,usd\n")) == {"a": 40_71}
    assert refundable(payments("id,amount,currency\na,4071,jpy\n")) == {"a": 4071}
    for text in (
        "id,amount,currency\na,4071,USD\n",
        "id,Amount,Currency,Status,Created date (UTC)\na,4071,usd,Paid,\n",
    ):
        assert refundable(payments(text)) == {"a": 4071_00}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('id,amount,currency,customer\n="4200",1250.50,CNY,A\u00a0B\n', {}),
        ("id,amount,currency,customer\n`4200,¥1250.50,RMB,A\u202fB\n", {}),
        (
            "Numéro;Montant;customer\n4200;1250.50;A B\n",
            {"columns": (("payment_id", "numéro"), ("amount", "Montant")), "currency": "CNY"},
        ),
    ],
)
def test_guards_and_mapped_columns_give_the_clean_result(text, options):
    [payment] = records(payments(text, **options))
    assert (payment.payment_id, payment.amount, payment.currency, payment.customer_id) == (
        "4200",
        1250_50,
        "CNY",
        "A B",
    )


def test_a_withdrawn_currency_still_imports_and_shows():
    [payment] = records(payments("id,amount,currency\na,12.50,BGN\n"))
    assert show(payment.amount, payment.currency) == "BGN12.50"


@pytest.mark.slow
def test_a_downloaded_bill_has_no_limit_of_size():
    paid = {"微信订单号": "42", "商户订单号": "o", "订单金额": "1.00", "商品名称": "x" * 150}
    refund = paid | {
        "交易状态": "REFUND",
        "微信退款单号": "5",
        "商户退款单号": "n",
        "申请退款金额": "0.50",
        "退款状态": "NEW",
    }
    data = bill(*[paid] * MAX_ROWS, refund)
    assert (len(data) > MAX_BYTES, len(payments_in_download(data, "bill"))) == (True, MAX_ROWS)
    assert [(each.request_id, each.amount, each.status) for each in refunds_in_bill(data, "bill")] == [
        ("n", 50, "pending")
    ]


@pytest.mark.parametrize(
    ("text", "for_commands", "for_the_page"),
    [
        (
            "id,amount,currency\nch_1,4071,usd\n",
            "4,071 USD (--unit major) or 40.71 USD (--unit minor)",
            "4,071 USD (“Amounts: Whole units”) or 40.71 USD (“Amounts: Cents”)",
        ),
        (
            "id,type,amount,currency\na,payment,5.00,GBP\n--unit minor,refund,5.00,GBP\n",
            "'--unit minor'. Write the payment's id in that row, or name the column that has it with --column ",
            "'--unit minor'. Write the payment's id in that row, or name the column that has it with “Columns”.",
        ),
    ],
)
def test_the_page_names_its_controls_and_leaves_a_flag_alone_where_it_is_the_users_own_text(
    text, for_commands, for_the_page
):
    with pytest.raises(BadInput) as question:
        payments(text)
    assert for_commands in str(question.value)
    assert for_the_page in words(str(question.value), control)
