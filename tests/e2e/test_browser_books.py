"""A finance team's day in Chromium: importing, deciding in bulk, receipts and the audit trail."""

from playwright.sync_api import expect

from pausedesk.models.data import now
from pausedesk.models.decisions import Reply
from tests.support.acting import (
    DEVELOPER,
    REJECT,
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    payouts,
    request_refund,
    waiting,
)
from tests.support.browsing import button, choose, click, double_click, download, fill, row, sees
from tests.support.places import eventually
from tests.support.records import records


def test_an_ambiguous_file_is_settled_previewed_and_imported_without_its_bad_row(desk, url, new_page):
    page = new_page(f"{url}/import")
    content = b"Payments\n\nPayment ID;Amount;Currency;Paid at\nP1;1.250,50;EUR;03/04/2011\nP2;-5;EUR;03/04/2011\n"
    page.locator("input[type=file]").set_input_files({"name": "p.csv", "mimeType": "text/csv", "buffer": content})
    sees(page, "Nothing was imported")
    choose(page, "Dates", "Day first: 25/03/2011")
    sees(page, "3 Apr 2011")
    errors = download(page)
    assert (errors.splitlines()[1][:2], records(desk).ledger.payment("P1")) == ("5,", None)
    double_click(button(page, "Import 1 payment"))
    sees(page, "1 added")
    assert (records(desk).ledger.payment("P1").amount, records(desk).ledger.payment("P2")) == (1250_50, None)


def test_bulk_shows_its_totals_acts_on_what_it_showed_and_reports_each_outcome(desk, url, new_page):
    amounts = {"A": "30", "B": "40", "C": "1500", "D": "2000", "E": "70"}
    ids = {
        name: waiting(desk, name, amount, who=REVIEWER_1 if name == "E" else DEVELOPER)
        for name, amount in amounts.items()
    }
    decide(desk, ids["D"], Reply(action="approve", amount="1200", reason="Half came back"), REVIEWER_2)
    page = new_page(url)
    expect(row(page, ids["D"])).to_contain_text("£1,200.00")
    page.get_by_label("Select this page").click()
    click(page, "Approve…")
    sheet, figures = page.get_by_role("dialog"), page.locator(".pd-figure")
    sees(sheet, "Approve 5 requests?")
    expect(figures).to_have_text(
        ["Approved now3 requests£1,270.00", "Needs another vote1 request£1,500.00", "Cannot be decided1 request£70.00"]
    )
    sees(sheet, "reviewer-1 made this request")
    decide(desk, ids["B"], REJECT, REVIEWER_2)
    waiting(desk, "late", "50")
    double_click(button(sheet, "Approve 4"))
    expect(figures).to_have_text(
        ["Approved2 requests£1,230.00", "Needs another vote1 request£1,500.00", "Cannot be decided2 requests£110.00"]
    )
    sees(sheet, "Already rejected by reviewer-2")
    sees(sheet, "Vote 1 of 2 is counted")
    eventually(lambda: len(payouts(desk)) == 2 and not desk.applier.due())
    assert sorted(payouts(desk)) == [("A", 30_00), ("D", 1200_00)]
    assert records(desk).decisions.of_thread("refund-late") == []


def test_a_refund_is_reconciled_and_has_a_receipt_and_a_verified_trail(desk, url, new_page):
    add_payment(desk)
    decide(desk, request_refund(desk))
    page = new_page(f"{url}/refunds")
    page.get_by_role("button", name="Reconcile", exact=True).first.click()
    sees(page, "Refunds that match: 1. Differences: none.")
    page.get_by_role("link", name="Receipt").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download receipt").click()
    assert records(desk).ledger.refund("R1").provider_id in download.value.path().read_text()

    page.goto(f"{url}/audit?actor=reviewer-1")
    sees(page, "2 entries, newest first")
    page.get_by_role("button", name="Verify").click()
    click(page, "Verify the chain")
    sees(page, records(desk).audit.verify().head)


def test_columns_are_mapped_on_the_page_which_names_no_flag_and_previews_what_the_ledger_will_do(desk, url, new_page):
    add_payment(desk)
    page = new_page(f"{url}/import")
    page.get_by_role("radio", name="Refund requests").click()
    sees(page, "Import the payments first")
    content = b"id;payment;Montant;currency\nR1;P1;100,00;GBP\nR2;P1;30,00;GBP\n"
    page.locator("input[type=file]").set_input_files({"name": "r.csv", "mimeType": "text/csv", "buffer": content})
    sees(page, "check its columns")
    page.get_by_text("These columns are right").click()
    sees(page, "More than is left: £20.00")
    expect(page.get_by_test_id("stMetricValue")).to_have_text(["2", "0", "0", "1", "£100.00"])
    expect(page.get_by_test_id("stMain")).not_to_contain_text("--")
    click(page, "Import 2 refund requests")
    sees(page, "2 added, 0 already there, 0 left out as bad rows. Of those added, the ledger refused 1")


def test_answers_outlast_other_options_and_pages_and_a_reload_and_are_saved_for_later_files(desk, url, new_page):
    def upload(*rows):
        content = "\n".join(["Réf,Brut,Net,currency,State", *rows]).encode("cp1252")
        page.locator("input[type=file]").set_input_files({"name": "p.csv", "mimeType": "text/csv", "buffer": content})

    def pick(label, option):
        page.get_by_role("combobox", name=label, exact=True).click()
        page.get_by_role("option", name=option, exact=True).click()

    page = new_page(f"{url}/import")
    page.set_viewport_size({"width": 1280, "height": 2000})
    upload("A1,10.00,9.00,EUR,paid_out", "A2,20.00,19.00,EUR,bounced")
    sees(page, "say which column is payment_id, amount")
    pick("Payment id", "Réf")
    sees(page, "say which column is amount")
    pick("Amount", "Brut")
    sees(page, "1 row, 20.00 EUR")
    page.get_by_text("These columns are right").click()
    sees(page, "2 values have no meaning yet")
    pick("State paid out", "received")
    sees(page, "say what the value 'bounced'")
    pick("State bounced", "failed")
    sees(page, "tell if the money is there: 'Net'")
    pick("Says nothing about whether the money is there", "Net: 9.00 (1), 19.00 (1)")
    page.keyboard.press("Escape")
    sees(page, "Read as windows-1252 text, in")
    for encoding, said in (("utf-8", "it is not utf-8 text"), ("cp1251", "Read as cp1251 text, in")):
        fill(page, "Encoding", encoding)
        page.keyboard.press("Enter")
        sees(page, said)
    page.reload()
    sees(page, "Read as cp1251 text, in")
    page.get_by_role("link", name="Audit").click()
    expect(button(page, "Import 1 payment")).to_be_hidden()
    page.go_back()
    sees(page, "You were importing p.csv")
    fill(page, "Encoding", "")
    page.keyboard.press("Enter")
    sees(page, "Read as windows-1252 text, in")
    page.get_by_placeholder("A name").fill("Bank")
    click(page, "Save the layout")
    sees(page, "in the saved layout 'Bank'")
    click(page, "Import 1 payment")
    sees(page, "1 added")
    expect(page.get_by_test_id("stMain")).not_to_contain_text("You were importing")

    upload("A3,30.00,29.00,EUR,paid_out", "A4,40.00,39.00,EUR,confirmed")
    sees(page, "say what the value 'confirmed'")
    pick("State confirmed", "received")
    click(page, "Import 2 payments")
    sees(page, "2 added")
    assert [bool(records(desk).ledger.payment(f"A{n}")) for n in range(1, 5)] == [True, False, True, True]
    page.get_by_role("button", name="Saved layouts").click()
    click(page, "Remove")
    eventually(lambda: not desk.refunds.layouts.all(DEVELOPER))


def test_a_failed_refund_leads_from_the_inbox_to_its_remedy_and_a_reconciliation_outlasts_looking(desk, url, new_page):
    add_payment(desk)
    records(desk).provider.fail("R1", "decline")
    request_refund(desk, amount="10")
    page = new_page(url)
    page.get_by_role("link", name="1 refund in trouble").click()
    sees(page, "The sandbox declined the refund")
    page.get_by_role("button", name="Reconcile", exact=True).first.click()
    sees(page, "Nothing was compared")
    page.get_by_role("link", name="Remedy").click()
    double_click(button(page, "Request again").first)
    sees(page, "Receipt for refund R1-again-")
    page.get_by_role("link", name="All refunds").click()
    sees(page, "Nothing was compared")
    assert [refund.first_id for refund in desk.refunds.book.all(REVIEWER_1)] == [None, "R1"]


def test_an_export_has_the_filter_that_was_just_typed_and_filters_survive_reload_back_and_a_link(desk, url, new_page):
    for name in ("R1", "R2"):
        add_payment(desk, f"P-{name}", customer=f"客户-{name}")
        request_refund(desk, name, "10", f"P-{name}")
    page = new_page(f"{url}/refunds")
    sees(page, "客户-R1")
    fill(page, "Customer", "客户-R2")
    assert [line[:4] for line in download(page).splitlines()[1:]] == ['"R2"']
    page.get_by_role("link", name="Receipt").click()
    sees(page, "Receipt for refund R2")
    for move in (page.go_back, page.reload):
        move()
        expect(page.get_by_role("textbox", name="Customer")).to_have_value("客户-R2")
        expect(page.get_by_role("link", name="Receipt")).to_have_count(1)
    page.goto(f"{url}/audit?from=2020-01-01&to=2020-01-01")
    sees(page, "Nothing matches")
    assert download(page).splitlines() == [download(new_page(f"{url}/audit")).splitlines()[0]]
    decide(desk, waiting(desk, "R3", "45.00"))
    for days, decisions in (("from=2020-01-01&to=2020-01-01", "0"), (f"from={now().date()}", "1")):
        page.goto(f"{url}/insights?{days}")
        for _ in range(2):
            expect(page.get_by_test_id("stMetricValue").nth(1)).to_have_text(decisions)
            page.reload()
