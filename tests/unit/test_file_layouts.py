"""A file in no built-in layout is read as a person says. Headers are those of public exports; rows are generated."""

import re
import shlex

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from pausedesk.cli.refunds.questions import questions
from pausedesk.errors import BadInput
from pausedesk.models.data import MASK
from pausedesk.refunds.files.cells import ReadOptions
from pausedesk.refunds.files.layouts import MEANINGS
from pausedesk.refunds.files.payments import payments_in
from pausedesk.refunds.files.reading import MANY, FileReading
from pausedesk.refunds.files.table import open_file, table_in
from tests.unit.test_file_kinds import refundable
from tests.unit.test_files import payments, records, requests


def said(means=None, **columns):
    """`means` has, by header, each value's meaning."""
    triples = [(header, *pair) for header, values in (means or {}).items() for pair in values.items()]
    return {"columns": tuple(columns.items()), "means": tuple(triples)}


def reading(text, kind="payments", saved=(), masked=(), **options):
    given = ReadOptions(**options)
    table = table_in(open_file(text if isinstance(text, bytes) else text.encode(), given), kind, given, saved)
    return FileReading(table, given, saved, frozenset(masked))


def asked(text, kind="payments", **options):
    return "\n".join(questions(reading(text, kind, **options)))


def export(header, *rows):
    return "\n".join([header, *(",".join(row.get(title, "") for title in header.split(",")) for row in rows)])


def rows(titles, *lines):
    return [dict(zip(titles.split(","), line.split(","), strict=True)) for line in lines]


ADYEN = export(
    "Company Account,Merchant Account,Psp Reference,Merchant Reference,Payment Method,Creation Date,TimeZone,Type,"
    "Modification Reference,Gross Currency,Gross Debit (GC),Gross Credit (GC),Exchange Rate,Net Currency,"
    "Net Debit (NC),Net Credit (NC),Commission (NC),Batch Number",
    *rows(
        "Psp Reference,Type,Modification Reference,Gross Currency,Gross Debit (GC),Gross Credit (GC),Net Debit (NC)",
        "881,Settled,171,EUR,,100.00,",
        "882,Settled,172,EUR,,50.00,",
        "881,Refunded,173,EUR,20.00,,20.00",
        "882,Chargeback,174,EUR,50.00,,50.00",
        ",MerchantPayout,batch 4,EUR,,,76.30",
    ),
)
ADYEN_SAID = said(
    {"Type": {"Settled": "received", "Refunded": "refund", "Chargeback": "chargeback", "MerchantPayout": "skip"}},
    payment_id="Psp Reference",
    amount="Gross Credit (GC)",
    amount_back="Gross Debit (GC)",
    amount_refunded="",
    refund_id="Modification Reference",
    currency="Gross Currency",
)
PUBLIC = {
    "Adyen": (ADYEN, ADYEN_SAID, {"881": 80_00, "882": 0}),
    "Square": (
        export(
            "Date,Time,Time Zone,Gross Sales,Discounts,Service Charges,Net Sales,Tax,Tip,Partial Refunds,"
            "Total Collected,Source,Card,Other Tender Type,Fees,Net Total,Transaction ID,Payment ID,Event Type,"
            "Refund Reason,Transaction Status",
            *rows(
                "Date,Gross Sales,Partial Refunds,Total Collected,Transaction ID,Event Type,Transaction Status",
                "2026-09-13,$30.00,$0.00,$31.16,T1,Payment,Complete",
                "2026-09-14,$0.00,-$10.00,-$10.00,T1,Refund,Complete",
                "2026-09-14,$9.00,$0.00,$9.00,T2,Payment,Voided",
            ),
        ),
        said(
            {
                "Event Type": {"Payment": "received", "Refund": "refund"},
                "Transaction Status": {"Complete": "received", "Voided": "failed"},
            },
            payment_id="Transaction ID",
            amount="Total Collected",
            amount_refunded="Partial Refunds",
        )
        | {"currency": "USD"},
        {"T1": 21_16},
    ),
    "Braintree": (
        "Transaction ID,Subscription ID,Transaction Type,Transaction Status,Escrow Status,Created Datetime,"
        "Currency ISO Code,Amount Authorized,Amount Submitted For Settlement,Refunded Transaction ID\n"
        "b1,,sale,settled,,03/25/2026 10:00:00,USD,60.00,55.00,\n"
        "b2,,credit,settling,,03/26/2026 10:00:00,USD,5.00,5.00,b1\n"
        "b3,,sale,processor_declined,,03/26/2026 11:00:00,USD,70.00,,\n",
        said(
            {
                "Transaction Type": {"sale": "received", "credit": "refund"},
                "Transaction Status": {"settled": "received", "settling": "pending", "processor_declined": "failed"},
            },
            payment_id="Transaction ID",
            amount="Amount Submitted For Settlement",
            amount_refunded="",
            currency="Currency ISO Code",
            refund_of="Refunded Transaction ID",
            paid_at="Created Datetime",
        ),
        {"b1": 50_00},
    ),
    "Mollie": (
        "Date,Payment method,Currency,Amount,Status,ID,Description,Consumer name,Consumer bank account,Consumer BIC,"
        "Settlement currency,Settlement amount,Settlement reference,Amount refunded\n"
        "2026-05-01 10:00:00,ideal,EUR,25.00,paidout,tr_a,Ticket,,,,EUR,25.00,1.2605.03,5.00\n"
        "2026-05-01 10:05:00,ideal,EUR,15.50,expired,tr_b,Ticket,,,,EUR,,,\n"
        ",,EUR,-1.45,,,Transaction fees ideal,,,,EUR,-1.45,1.2605.03,\n",
        said(
            {"Status": {"paidout": "received", "expired": "failed", "": "skip"}},
            payment_id="ID",
            amount="Amount",
            amount_refunded="Amount refunded",
        ),
        {"tr_a": 20_00},
    ),
    "Razorpay": (
        export(
            "id,amount,currency,status,order_id,invoice_id,international,method,amount_refunded,amount_transferred,"
            "refund_status,captured,description,fee,tax,error_code,created_at,card_type,card_network",
            *rows(
                "id,amount,currency,status,amount_refunded,refund_status,method",
                "pay_a,500,INR,captured,0,,upi",
                "pay_b,900,INR,captured,100,partial,upi",
                "pay_c,700,INR,failed,0,,upi",
            ),
        ),
        said(
            {
                "status": {"captured": "received", "failed": "failed"},
                "refund_status": {"": "received", "partial": "received-less-refunds"},
            },
            payment_id="id",
            amount="amount",
        )
        | {"unit": "major"},
        {"pay_a": 500_00, "pay_b": 800_00},
    ),
    "Alipay": (
        "#支付宝业务明细查询\n#---业务明细列表---\n"
        "支付宝交易号,商户订单号,业务类型,商品名称,创建时间,完成时间,订单金额（元）,商家实收（元）,退款批次号/请求号,备注\n"
        "20261\t,o1\t,交易\t,生成的,2026-01-02 12:00:00,2026-01-02 12:00:05,10.00,9.00,,\n"
        "20261\t,o1\t,退款\t,生成的,2026-01-02 12:00:00,2026-01-02 13:00:00,-2.00,-1.80,r1,\n"
        "#---业务明细列表结束---\n".encode("gb18030"),
        said(
            {"业务类型": {"交易": "received", "退款": "refund", "": "skip"}},
            payment_id="支付宝交易号",
            other_id="商户订单号",
            amount="订单金额（元）",
            amount_refunded="",
            refund_id="退款批次号/请求号",
        )
        | {"currency": "CNY", "encoding": "gb18030"},
        {"20261": 8_00},
    ),
}
UNRELATED = {
    "Adyen": ("Net Debit (NC)",),
    "Square": ("Gross Sales",),
    "Braintree": ("Amount Authorized", "Created Datetime"),
    "Mollie": ("Payment method", "Description", "Settlement currency", "Settlement amount", "Settlement reference"),
    "Razorpay": ("method",),
    "Alipay": ("商品名称", "创建时间", "完成时间", "商家实收（元）"),
}


@pytest.mark.parametrize(("text", "answers", "left"), PUBLIC.values(), ids=PUBLIC)
def test_a_public_export_loads_once_every_question_is_answered_and_not_before(request, text, answers, left):
    unrelated = UNRELATED[request.node.callspec.id]
    for missing in unrelated:
        with pytest.raises(BadInput, match=f"money is there: '{re.escape(missing)}'$"):
            payments(text, **answers, unrelated=tuple(each for each in unrelated if each != missing))
    answers = answers | {"unrelated": unrelated}
    assert refundable(payments(text, **answers)) == left
    with pytest.raises(BadInput, match="say which column"):
        payments(text, **answers | {"columns": ()})
    for missing in answers["means"]:
        with pytest.raises(BadInput, match="say what the value"):
            payments(text, **answers | {"means": tuple(each for each in answers["means"] if each != missing)})


def test_the_command_shows_each_value_with_its_count_and_total_and_suggests_no_meaning():
    text = (
        "id,amount,currency,status\na,10.00,GBP,paid_out\nb,5.50,GBP,paid_out\nc,7.00,GBP,charged_back\nd,1,GBP,failed"
    )
    shown = asked(text)
    assert "paid out: 2 rows, 15.50 GBP\n  charged back: 1 row, 7.00 GBP\n  failed: 1 row, 1 GBP, failed" in shown
    assert shown.endswith("--means 'status:paid out=MEANING' \\\n  --means 'status:charged back=MEANING'\n")
    means = {"status": {"paid_out": "received", "charged_back": "hold"}}
    assert refundable(payments(text, **said(means))) == {"a": 10_00, "b": 5_50}
    with pytest.raises(BadInput, match="'failed' always means failed"):
        payments(text, **said({"status": means["status"] | {"failed": "received"}}))


def test_the_options_that_are_shown_keep_a_files_text_as_text():
    shown = asked("No: $(x),amount,it's state\n1,5.00,\"a=`b` 'c':\nd\"\n").rpartition("none of them.")[2]
    assert shlex.split(shown.replace("\\\n", "")) == [
        *("--column", "payment_id=HEADER", "--column", "amount=HEADER", "--unrelated", "HEADERS"),
        *("--means", "it's state:a=`b` 'c': d=MEANING"),
    ]


def test_the_amount_is_suggested_only_where_no_other_column_could_be_it():
    assert "--column amount=Montant" in asked("id,Montant\nA1,5.00\n")
    shown = asked("id,Amount,Net,Outcome\nA1,5.00,4.50,Declined\nA2,5.00,4.50,OK\n")
    assert ("could be: Amount, Net." in shown, "amount=HEADER" in shown, "Outcome: Declined (1), OK (1)" in shown) == (
        True,
    ) * 3


def test_a_column_with_many_values_is_asked_about_in_turns():
    text = "id,amount,currency,status\n" + "".join(f"p{n},5.00,GBP,v{n}\n" for n in range(MANY + 1))
    assert asked(text).count("--means") == MANY
    first = said({"status": {f"v{n}": "skip" for n in range(MANY)}})
    assert asked(text, **first).endswith(f"none of them.\n  --means status:v{MANY}=MEANING\n")


def test_a_masked_column_shows_no_examples():
    shown = asked("id,amount,customer,Shop\nA1,5.00,secret,North\n", masked=["customer_id"])
    assert ("secret" in shown, f"customer: {MASK}" in shown) == (False, True)


def test_our_columns_beside_an_unknown_one_are_asked_about_unless_it_is_empty():
    text = "payment_id,amount,currency,Outcome\na,5.00,GBP,{}\nb,5.00,GBP,{}\n"
    assert refundable(payments(text.format("", ""))) == {"a": 5_00, "b": 5_00}
    with pytest.raises(BadInput, match="say which column"):
        payments(text.format("OK", "Declined"))
    answers = said({"Outcome": {"OK": "received", "Declined": "failed"}}, payment_id="payment_id", amount="amount")
    assert refundable(payments(text.format("OK", "Declined"), **answers)) == {"a": 5_00}


TWO = said(payment_id="No", amount="Sum") | {"currency": "GBP"}


@pytest.mark.parametrize(
    "title", ["Status Code", "order_state", "Type of txn", "交易状态", "Refunded Amount", "Refund ref", "Disputed on"]
)
def test_a_column_that_casts_doubt_cannot_be_called_unrelated_or_read_as_a_label(title):
    text = f"No,Sum,{title}\na,5.00,0\nb,5.00,2.00\n"
    for answers in (TWO, TWO | said(payment_id="No", amount="Sum", customer_id=title)):
        for unrelated in ((), (title,)):
            with pytest.raises(BadInput, match=f"'{title}'"):
                payments(text, unrelated=unrelated, **answers)
    assert refundable(payments(text, hold_if=(title,), **TWO)) == {"a": 5_00}
    means = ((title, "0", "received"), (title, "2.00", "hold"))
    assert refundable(payments(text, **TWO | {"means": means})) == {"a": 5_00}


@pytest.mark.parametrize(
    ("title", "cell"),
    [("Billing State", "s{}"), ("Refund policy", "see page {}"), ("Status date", "2026-01-01"), ("Statement", "Shop")],
)
def test_such_a_column_can_be_unrelated_where_no_other_answer_would_do(title, cell):
    text = f"No,Sum,{title}\n" + "".join(f"p{n},5.00,{cell.format(n)}\n" for n in range(MANY + 1))
    assert len(payments(text, unrelated=(title,), **TWO).rows) == MANY + 1


def test_a_column_of_refund_amounts_is_not_asked_about_amount_by_amount():
    shown = asked("No,Sum,Order Refund Amount\na,5.00,0\nb,5.00,2.00\n", **TWO)
    assert shown.endswith("none of them.\n  --column 'NAME=Order Refund Amount'\n") and "amount_back" in shown


@pytest.mark.parametrize("title", ["Direction", "状態", "Finance decision", "Paid on"])
@pytest.mark.parametrize("kind", ["payments", "refunds"])
def test_the_options_that_are_shown_answer_for_no_column_and_a_label_is_no_answer(kind, title):
    first, label = ("No", "customer_id") if kind == "payments" else ("request_id", "reason")
    text = f"{first},payment_id,amount,currency,{title}\n,a,5.00,GBP,good\n,b,5.00,GBP,bad\n"
    shown = asked(text, kind)
    assert f"{title}: good (1), bad (1)" in shown and title not in shown.rpartition("none of them.")[2]
    columns = {"payment_id": "payment_id", "amount": "amount"} | ({first: first} if kind == "refunds" else {})
    for more in ({}, {label: title}):
        with pytest.raises(BadInput, match=f"money is there: '{title}'$"):
            reading(text, kind, **said(**columns, **more)).lines()


@pytest.mark.parametrize(
    ("before", "same", "new"),
    [
        ("OK", "ok", "DECLINED"),
        ("OK", "OK", ""),
        ("0.00", "", "20.00"),
        ("", "", "2026-01-02"),
        ("0.35", "1.20", "-1.20"),
        ("2026-01-02", "2026-02-03", "never"),
        ("10000", "10000", "40004"),
    ],
)
def test_a_saved_layout_asks_again_when_an_unrelated_column_changes(before, same, new):
    text = "No,Sum,Result\nz,1.00," + before + "\na,5.00,{}\n"
    saved = [reading(text.format(before), unrelated=("Result",) * bool(before), **TWO).answers]
    assert refundable(payments_in(reading(text.format(same), saved=saved)))["a"] == 5_00
    with pytest.raises(BadInput, match=rf"'Result' \(which now has '{new}'\)$"):
        reading(text.format(new), saved=saved).lines()
    saved = [reading(text.format(new), saved=saved, unrelated=("Result",)).answers]
    assert [reading(text.format(cell), saved=saved).open_headers for cell in (before, new)] == [[], []]


def test_a_layout_neither_keeps_nor_shows_what_a_masked_column_held():
    layout = reading("No,Sum,Email\na,5.00,secret\n", unrelated=("Email",), **TWO).answers
    with pytest.raises(BadInput, match="'Email'") as question:
        reading("No,Sum,Email\na,5.00,secret2\n", saved=[layout], masked=["email"]).lines()
    assert "secret" not in f"{layout} {question.value}"


def test_a_file_with_more_headers_starts_from_the_saved_layout():
    means = {"means": (("Outcome", "ok", "received"), ("Outcome", "no", "failed"))}
    saved = [reading("No,Sum,Outcome\na,5.00,ok\n", **TWO | means).answers]
    text = "No,Sum,Outcome,Note\nb,5.00,no,hi\nc,5.00,ok,\n"
    assert asked(text, saved=saved).endswith("none of them.\n  --unrelated HEADERS\n")
    assert refundable(payments_in(reading(text, saved=saved, unrelated=("Note",)))) == {"c": 5_00}


def test_a_refunds_own_reason_does_not_hold_the_rest_of_its_payment():
    text = "No,Sum,Kind,Refund reason\na,5.00,sale,\na,-2.00,back,late\nb,5.00,sale,broken\n"
    means = {"means": (("Kind", "sale", "received"), ("Kind", "back", "refund"))}
    assert refundable(payments(text, hold_if=("Refund reason",), **TWO | means)) == {"a": 3_00}


def test_a_skipped_row_that_takes_out_a_whole_payment_holds_it_and_a_smaller_one_is_named():
    text = "No,Sum,Kind\na,20.00,sale\na,-20.00,other\nb,20.00,sale\nb,-0.30,other\nb,-5.00,soon\nx,-9.00,other\n"
    answers = said({"Kind": {"sale": "received", "other": "skip", "soon": "pending"}}, payment_id="No", amount="Sum")
    sheet = payments(text, currency="GBP", **answers)
    assert (refundable(sheet), [warning.line for warning in sheet.warnings]) == ({"a": 0, "b": 15_00}, [5])


@pytest.mark.parametrize("statuses", [("paid", "voided"), ("voided", "paid"), ("paid", "failed")])
def test_a_payment_that_is_voided_or_fails_later_in_our_own_columns_is_held(statuses):
    text = "id,amount,status\nA,20.00,{}\nA,20.00,{}\n".format(*statuses)
    assert refundable(payments(text, currency="GBP")) == {"A": 0}


@pytest.mark.parametrize("amount", ["20.00 DR", "▲20.00", "△2600", "", "0"])
def test_a_second_row_that_cannot_be_read_leaves_out_its_payment_and_no_other(amount):
    sheet = payments(f"No,Sum\nC,20.00\nC,{amount}\nD,20.00\n", **TWO)
    assert ([row.payment_id for _, row in sheet.rows], [error.line for error in sheet.errors]) == (["D"], [2, 3])


def test_money_paid_out_in_a_column_of_its_own_needs_no_type():
    text = "No,Sum,Paid out\nA,20.00,\nA,,15.00\n"
    assert "amount_back" in asked(text, **TWO)
    assert payments(text, unrelated=("Paid out",), **TWO).rows == []
    answers = TWO | said(payment_id="No", amount="Sum", amount_back="Paid out")
    assert refundable(payments(text, **answers)) == {"A": 5_00}


@pytest.mark.parametrize(("listed", "named"), [("#1001", "1001"), ("AB-7", "ab7"), ("INV-007", "INV-7")])
def test_an_id_that_is_nearly_a_listed_one_is_no_earlier_payment(listed, named):
    text = f"id,type,amount,refund_of\n{listed},payment,20.00,\nR,refund,-20.00,{named}\n"
    with pytest.raises(BadInput, match=f"but there is '{listed}'") as stop:
        payments(text, currency="GBP", earlier=(named,))
    assert "--earlier" not in str(stop.value)


def test_an_empty_status_beside_our_own_words_is_asked_about():
    with pytest.raises(BadInput, match=r"the value '' of 'status' means$"):
        payments("id,amount,currency,status\na,5,GBP,paid\nb,5,GBP,\n")


def test_every_meaning_that_is_shown_is_in_the_legend():
    shown = asked("id,amount,currency,status\na,5,GBP,refunded\nb,5,GBP,dispute won\nc,5,GBP,new\n")
    assert {"refunded", "won"} <= set(re.findall(r"(?m)^  ([\w-]+):", shown.partition("A MEANING")[2]))


def test_a_status_still_decides_when_it_is_read_as_another_column():
    with pytest.raises(BadInput, match="say what the value 'bad'"):
        payments("id,amount,currency,status\na,5.00,GBP,bad\n", **said(customer_id="status"))


def test_a_column_of_figures_is_asked_about_since_it_may_be_what_was_refunded():
    text, columns = "Nr,Betrag,Erstattet,Storniert am\na,5.00,2.00,\nb,5.00,0,2026-01-01\n", {"payment_id": "Nr"}
    with pytest.raises(BadInput, match="'Erstattet', 'Storniert am'"):
        payments(text, currency="EUR", **said(**columns, amount="Betrag"))
    answers = said(**columns, amount="Betrag", amount_refunded="Erstattet")
    assert refundable(payments(text, currency="EUR", hold_if=("Storniert am",), **answers)) == {"a": 3_00}


ORDERS = "No,Kind,Sum,Of\nO-1,order,100.00,\n{}\n--,payout,-50.00,\n"
KINDS = {"Kind": {"order": "received", "refund": "refund", "payout": "skip"}}
ORDERS_SAID = said(KINDS, payment_id="No", amount="Sum", refund_of="Of") | {"currency": "GBP"}


@pytest.mark.parametrize(
    "row",
    [
        *(f"{own},refund,-100.00,{of}" for own in ("--", "", "R-1", "N/A") for of in ("", "--", "#REF!")),
        "R-1,refund,100.00,O-2",
        "R-1,order,-100.00,",
        "R-1,#N/A,-100.00,",
        "R-1,refund,-1,000.00,",
        'R-1,refund,"-100.00,O-1',
    ],
)
def test_money_that_went_back_from_no_known_payment_stops_the_import(row):
    with pytest.raises(BadInput, match=r"line 3 .*(which payment|any payment)") as stop:
        payments(ORDERS.format(row), **ORDERS_SAID)
    assert "remove" not in str(stop.value)


@pytest.mark.parametrize("row", ["--,-100.00,refund,", "--,-100.00,,", "R,100.00,refund,N/A", "R,-100.00,,O-01"])
def test_money_that_went_back_from_no_known_payment_stops_a_file_in_our_own_columns_too(row):
    with pytest.raises(BadInput, match="does not say which payment"):
        payments(f"id,amount,type,refund_of\nO-1,100.00,payment,\n{row}\n", currency="GBP")


def test_a_negative_row_with_its_own_id_leaves_out_the_payments_that_it_may_refund():
    text = "payment_id,customer_id,amount,currency\nP1,a,100,GBP\nP2,b,70.00,GBP\nP3,c,50.00,GBP\n"
    text += "X1,,-100.00,GBP\nX2,b,-5,GBP"
    sheet = payments(text)
    assert ([row.payment_id for _, row in sheet.rows], [error.line for error in sheet.errors]) == (["P3"], [2, 3, 5, 6])


def test_a_column_of_chargebacks_that_was_added_to_a_providers_export_is_asked_about():
    text = "id,Created date (UTC),Amount,Amount Refunded,Currency,Status,Chargeback\nch_1,,20.00,0.00,gbp,Paid,yes\n"
    with pytest.raises(BadInput, match="Chargeback"):
        payments(text)
    assert payments(text, hold_if=("Chargeback",)).rows == []


def test_a_column_of_currencies_is_asked_about_even_if_a_currency_is_given():
    with pytest.raises(BadInput, match="which column is currency"):
        payments(text := "No,Sum,Ccy\na,5.00,EUR\n", currency="GBP", **said(payment_id="No", amount="Sum"))
    assert "--column currency=Ccy" in asked(text)


@pytest.mark.parametrize(
    "row", ["R-1,refund,much,O-1", "O-1,#N/A,-1,", "R-1,refund,-1,000.00,O-1", '"R"1,refund,5,O-1']
)
def test_a_row_that_cannot_be_read_holds_the_payment_that_it_may_be_about(row):
    sheet = payments(ORDERS.format(row), **ORDERS_SAID)
    assert (sheet.rows, [error.line for error in sheet.errors]) == ([], [2, 3])
    assert ("O-1", "doubt") in [(entry.payment_id, entry.kind) for _, entry in sheet.taken_back]


def test_a_refund_of_an_earlier_payment_is_kept_only_if_the_person_names_it_and_it_is_no_order_of_the_file():
    text = "No,Kind,Sum,Of,Order\nO-1,order,100.00,,X-7\nR-1,refund,-5.00,{},\n"
    answers = ORDERS_SAID | {"unrelated": ("Order",)}
    with pytest.raises(BadInput, match=r"--earlier 'O 0'$"):
        payments(text.format("O 0"), **answers)
    sheet = payments(text.format("O 0"), earlier=("O 0",), **answers)
    assert [(entry.payment_id, entry.amount) for _, entry in sheet.taken_back] == [("O 0", 5_00)]
    for name in ("X-7", "--"):
        with pytest.raises(BadInput, match="refund_of=HEADER"):
            payments(text.format(name), earlier=(name,), **answers)


def test_refunds_that_share_a_stand_in_for_an_id_all_count():
    assert refundable(payments(ORDERS.format("\n".join(["N/A,refund,30.00,O-1"] * 2)), **ORDERS_SAID)) == {"O-1": 40_00}


def test_a_negative_reversal_returns_no_money():
    text = "id,amount,type,refund_of\nA,100.00,,\nb,30.00,chargeback,A\nc,-30.00,reversal,A\n"
    assert refundable(payments(text, currency="GBP")) == {"A": 40_00}


def test_an_empty_status_among_someone_elses_words_is_asked_about():
    with pytest.raises(BadInput, match="the value '' of 'status'"):
        payments("id,amount,currency,status\na,5,GBP,cleared\nb,5,GBP,\n", **said({"status": {"cleared": "received"}}))


def test_a_payment_that_also_failed_is_held_since_it_may_have_bounced():
    answers = said({"Event": {"confirmed": "received", "bounced": "failed"}}, payment_id="No", amount="Sum")
    assert refundable(payments("No,Sum,Event\na,5.00,confirmed\na,5.00,bounced\n", currency="GBP", **answers)) == {
        "a": 0
    }


def test_a_header_and_an_amount_can_name_the_currency_in_its_own_words_and_no_other():
    text, answers = (
        '番号,入金金額（円）\na,2600円\nb,"1,200.0"\nc,$5\n',
        said(payment_id="番号", amount="入金金額（円）"),
    )
    sheet = payments(text, currency="JPY", **answers)
    assert ([row.amount for _, row in sheet.rows], [error.line for error in sheet.errors]) == ([2600, 1200], [4])
    assert payments(text, currency="GBP", **answers).rows == []
    assert payments("No,Paid ($)\na,5.00\n", currency="GBP", **said(payment_id="No", amount="Paid ($)")).rows == []


def test_whole_numbers_in_someone_elses_file_may_be_cents():
    with pytest.raises(BadInput, match="--unit minor"):
        payments("No,Sum,currency\na,4071,USD\n", **said(payment_id="No", amount="Sum"))


@pytest.mark.parametrize("title", ["Status", "Approved", "Refunded"])
def test_a_request_is_paid_only_where_every_row_of_it_is_said_to_be_due(title):
    text = f"id,payment_id,amount,currency,{title}\n1,P,1.00,GBP,a\n2,P,1.00,GBP,b\n3,P,1.00,GBP,a\n3,P,1.00,GBP,b\n"
    columns = {"request_id": "id", "payment_id": "payment_id", "amount": "amount"}
    with pytest.raises(BadInput, match="say what the value 'b'"):
        requests(text, **said({title: {"a": "pay"}}, **columns))
    sheet = requests(text, **said({title: {"a": "pay", "b": "skip"}}, **columns))
    assert ([line for line, _ in sheet.rows], [error.line for error in sheet.errors]) == ([2], [4])


def test_a_request_with_the_date_of_its_payout_can_be_left_out():
    text = "id,payment_id,amount,currency,Paid on\n1,P,1.00,GBP,\n2,P,1.00,GBP,2026-01-01\n"
    answers = said(request_id="id", payment_id="payment_id", amount="amount")
    assert [request.request_id for request in records(requests(text, hold_if=("Paid on",), **answers))] == ["1"]


ANSWERS = st.dictionaries(st.sampled_from(["a", "b", ""]), st.sampled_from([*MEANINGS["payments"]]), min_size=2)
ROWS = st.tuples(
    st.sampled_from(["P1", "P2", "P3", "--"]),
    st.sampled_from(["10.00", "20.00", "-10.00", "x"]),
    *[st.sampled_from(["a", "b", ""])] * 2,
    st.sampled_from(["", "P1"]),
)


@seed(26)
@settings(max_examples=500, deadline=None, database=None)
@given(st.lists(ROWS, min_size=1, max_size=3), ANSWERS, ANSWERS, st.sampled_from(["", "Status", "Type"]))
def test_no_answer_short_of_calling_its_values_received_makes_a_row_refundable(lines, statuses, types, customer):
    text = "\n".join(map(",".join, [("No", "Sum", "Status", "Type", "Of"), *lines]))
    answers = said(
        {"Status": statuses, "Type": types}, payment_id="No", amount="Sum", refund_of="Of", customer_id=customer
    )
    try:
        sheet = payments(text, currency="GBP", **answers)
    except BadInput:
        return
    for line, payment in sheet.rows:
        _, amount, status, kind, _ = lines[line - 2]
        assert statuses[status].startswith("received") and types[kind].startswith("received")
        assert f"{payment.amount / 100:.2f}" == amount
