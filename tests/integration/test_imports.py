"""`import payments` and `import refunds`, as commands."""

import pytest

from pausedesk.history.audit import Filter
from pausedesk.refunds.files.cells import MAX_BYTES
from tests.support.acting import ADMIN, listed, payouts, request_refund
from tests.support.records import records

PAYMENTS = "payment_id,amount,currency\nP1,120.00,GBP\nP2,80.00,GBP\n"
REQUESTS = "request_id,payment_id,amount,currency\nR1,P1,10.00,GBP\nR2,P2,45.00,GBP\nR3,P2,45.00,GBP\n"
EXPORT = """\
id,Created date (UTC),Amount,Amount Refunded,Currency,Status,Customer ID
ch_1,2011-03-25 10:00:00,"1,792.00","{}",gbp,Paid,cus_1
,2011-03-25 11:00:00,20.00,0.00,gbp,requires_payment_method,cus_2
"""


@pytest.fixture
def load(place):
    def run(kind, text, *options, status=0):
        (place.folder / "in.csv").write_text(text)
        return place.run("import", kind, "in.csv", *options, status=status).stderr

    return run


@pytest.mark.both_databases
def test_importing_again_changes_nothing(desk, place, load):
    assert "Payments: 2 added, 0 already there" in load("payments", PAYMENTS)
    assert "3 added, 0 already there, 0 left out as bad rows. Of those added, the ledger refused 1." in load(
        "refunds", REQUESTS
    )
    head = desk.audit.verify(ADMIN).head
    assert "0 added, 2 already there" in load("payments", PAYMENTS)
    assert "0 added, 3 already there" in load("refunds", REQUESTS)
    assert (desk.audit.verify(ADMIN).head, payouts(desk)) == (head, [("R1", 10_00)])
    assert [item.thread_id for item in listed(desk)] == ["refund-R2"]
    assert [(row["request_id"], row["amount"], row["status"]) for row in place.json("refunds")] == [
        ("R1", "10.00", "succeeded"),
        ("R2", "45.00", "reserved"),
        ("R3", "45.00", "refused"),
    ]


def test_a_bad_row_is_named_by_line_and_cause_and_the_rest_is_loaded(desk, load):
    said = load("payments", f"{PAYMENTS}\nP3,-5.00,GBP\nP4,6.00,GBP\n", status=2)
    assert "Line 5: amount: '-5.00' is negative" in said
    said = load("refunds", f"{REQUESTS}R4,P4,0.001,GBP\n,P4,1.00,GBP\nR5,P4,1.00,GBP\n", status=2)
    assert "Line 5: amount: the amount 0.001 has more decimals than GBP" in said
    assert "Line 6: request_id is empty" in said
    assert payouts(desk) == [("R1", 10_00), ("R5", 1_00)]


def test_the_same_id_with_other_content_is_never_an_overwrite(desk, load):
    said = load("payments", f"{PAYMENTS}P1,999.00,GBP\n", status=2)
    assert "Line 4: payment P1 is already in the ledger with a different amount" in said
    load("refunds", REQUESTS)
    said = load("refunds", REQUESTS.replace("R1,P1", "R1,P2"), status=2)
    assert "Line 2: request R1 is already in the ledger with a different payment_id" in said
    assert (records(desk).ledger.payment("P1").amount, records(desk).ledger.refund("R1").payment_id) == (120_00, "P1")


def test_stripes_export_counts_what_it_has_refunded_and_never_the_desks_own_twice(desk, load):
    assert "1 unpaid row was skipped" in load("payments", EXPORT.format("10.00"))
    request_refund(desk, "R1", "5.00", "ch_1", requested_at="2011-03-26T00:00:00")
    assert payouts(desk) == [("R1", 5_00)]
    assert "0 added, 1 already there" in load("payments", EXPORT.format("15.00"))
    assert "`pausedesk reconcile`" in load("payments", EXPORT.format("16.00"))
    request_refund(desk, "R2", "1776.01", "ch_1")
    assert records(desk).ledger.refund("R2").detail == "More than is left: £1,776.00 of the payment remains"


def test_an_ambiguous_file_loads_nothing_until_the_option_settles_it(desk, load):
    text = 'payment_id,amount,currency\nP1,"1,234",GBP\n'
    assert "--decimal point" in load("payments", text, status=2)
    assert records(desk).ledger.payment("P1") is None
    load("payments", text, "--decimal", "point")
    assert records(desk).ledger.payment("P1").amount == 1234_00


@pytest.mark.parametrize(("kind", "text"), [("payments", PAYMENTS), ("refunds", REQUESTS)])
def test_a_file_past_the_size_limit_is_refused_before_the_desk_is_opened(place, load, kind, text):
    assert "larger than the limit of 20 MB" in load(kind, text.ljust(MAX_BYTES + 1, "\n"), status=2)
    assert not (place.folder / "home").exists()


def test_someone_who_may_not_request_refunds_imports_nothing(desk, load):
    assert "analyst may not request refunds" in load("payments", PAYMENTS, "--as", "analyst", status=3)
    assert records(desk).ledger.payment("P1") is None


THEIRS = "Ref,Sum,State\nA1,10.00,paid_out\nA2,20.00,bounced\n"
ANSWERS = [
    *("--currency", "GBP", "--column", "payment_id=Ref", "--column", "amount=Sum"),
    *("--means", "State:paid out=received", "--means", "State:bounced=failed"),
]


@pytest.mark.both_databases
def test_answers_are_saved_used_for_later_files_added_to_and_removed(desk, place, load):
    assert "--means 'State:paid out=MEANING'" in load("payments", THEIRS, status=2)
    load("payments", THEIRS, *ANSWERS, "--save-layout", "Bank", "--dry-run")
    assert (place.json("layouts"), records(desk).ledger.payment("A1")) == ([], None)
    assert "1 added" in load("payments", THEIRS, *ANSWERS, "--save-layout", "Bank")
    said = load("payments", "state;SUM;Ref\npaid_out;5,50;A3\nbounced;1,00;A4\n")
    assert "Read as utf-8 text, in the saved layout 'Bank' (currency GBP)" in said and "1 added" in said

    later = "Ref,Sum,State\nA5,7.00,paid_out\nA6,8.00,confirmed\n"
    assert load("payments", later, status=2).count("--means") == 1
    assert records(desk).ledger.payment("A5") is None
    load("payments", later, "--means", "State:confirmed=pending", "--save-layout", "Bank")
    assert "1 added" in load("payments", later, "--means", "State:confirmed=received", "--save-layout", "Direct debit")
    assert "2 already there" in load("payments", later)
    assert "other headers" in load("payments", PAYMENTS, "--save-layout", "Direct debit", status=3)
    assert "state:confirmed=received" in place.run("layouts").stdout

    place.run("layouts", "--remove", "Direct debit")
    assert "no layout that the desk knows" in load("payments", later, status=2)
    trail = [entry["action"] for entry in desk.audit.export(ADMIN, Filter()) if entry["action"].startswith("layout")]
    assert trail == ["layout saved"] * 3 + ["layout removed"]


def test_a_refund_in_someone_elses_file_can_name_a_payment_that_only_the_ledger_has(desk, load):
    text, answers = "Ref,Sum,State\nP1,-20.00,back\n", [*ANSWERS, "--means", "State:back=refund"]
    assert "neither the file nor the ledger has a payment 'P1'" in load("payments", text, *answers, status=2)
    load("payments", PAYMENTS)
    load("payments", text, *answers)
    assert records(desk).ledger.payment("P1").refundable == 100_00


def test_unrelated_columns_are_listed_in_one_option_and_saved(place, load):
    text = "Ref,Sum,State,Shop,Result\n{},10.00,paid_out,North,{}\n"
    assert "money is there: 'Shop', 'Result'" in load("payments", text.format("A1", "OK"), *ANSWERS, status=2)
    load("payments", text.format("A1", "OK"), *ANSWERS, "--unrelated", "Shop, Result", "--save-layout", "Bank")
    assert "1 added" in load("payments", text.format("A2", "OK"))
    assert "'Result' (which now has 'DECLINED')" in load("payments", text.format("A3", "DECLINED"), status=2)
    assert "result is unrelated" in place.run("layouts").stdout


def test_a_refund_of_nearly_an_id_that_the_ledger_has_stops_the_import(load):
    load("payments", PAYMENTS)
    text = "id,type,amount,currency,refund_of\nR,refund,5.00,GBP,p-01\n"
    assert "but there is 'P1'" in load("payments", text, "--earlier", "p-01", status=2)


def test_an_open_request_that_a_later_file_says_not_to_pay_is_an_error(load):
    load("payments", PAYMENTS)
    load("refunds", REQUESTS)
    text = "request_id,payment_id,amount,currency,status\nR1,P1,10.00,GBP,done\nR2,P2,45.00,GBP,done\n"
    answers = [f"--column={name}={name}" for name in ("request_id", "payment_id", "amount")]
    for more in (["--dry-run"], []):
        said = load("refunds", text, *answers, "--means", "status:done=skip", *more, status=2)
        assert "Line 3: request_id 'R2' is not to be paid" in said and "Reject it" in said and "R1" not in said


def test_a_column_that_was_empty_when_the_layout_was_saved_is_asked_about_once_it_has_values(load):
    text = "Ref,Sum,State,Returned on\nA1,10.00,paid_out,{}\n"
    load("payments", text.format(""), *ANSWERS, "--save-layout", "Bank")
    said = load("payments", later := text.format("2026-01-01"), status=2)
    assert "'Returned on' (which now has '2026-01-01')" in said and "Returned on: 2026-01-01 (1)" in said
    assert "is held" in load("payments", later, "--hold-if", "Returned on")
