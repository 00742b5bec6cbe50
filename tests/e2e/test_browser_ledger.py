"""The Refunds page and a receipt in Chromium, while colleagues act."""

from playwright.sync_api import expect

from pausedesk.history.audit import Filter
from tests.support.acting import ADMIN, REVIEWER_2, add_payment, decide, pauses, request_refund, waiting
from tests.support.browsing import act_as, button, choose, click, download, fill, sees
from tests.support.places import eventually
from tests.support.records import records


def test_an_open_receipt_its_remedies_and_its_file_follow_a_colleague(desk, url, new_page):
    records(desk).provider.fail("R1", "decline")
    decide(desk, waiting(desk, "R1", "45"))
    page = new_page(f"{url}/receipt?request=R1", timezone_id="Asia/Tokyo")
    sees(page, "Paying it takes a new request")
    expect(button(page, "Request again").first).to_be_enabled()
    new = desk.refunds.remedies.again(REVIEWER_2, "R1")
    sees(page, "the same refund waits for a decision")
    expect(button(page, "Request again").first).to_be_disabled()
    desk.applier.apply(new.thread_id)
    eventually(lambda: pauses(desk, new.thread_id))
    decide(desk, pauses(desk, new.thread_id)[0].id)
    eventually(lambda: records(desk).ledger.refund(new.request_id).status == "succeeded")
    file = download(page, "Download receipt")
    assert [text in file for text in ("refund was paid", "JST", "UTC", "a new request")] == [True, True, False, False]
    sees(page, "the same refund was paid")
    page.get_by_role("link", name="Its new request").click()
    sees(page, f"Receipt for refund {new.request_id}")
    sees(page, "R1: failed")


def test_a_refusal_outlasts_the_redraws_and_a_remedy_takes_the_download_along(desk, url, new_page):
    add_payment(desk)
    records(desk).provider.fail("R1", "decline")
    decide(desk, request_refund(desk, amount="100"))
    request_refund(desk, "R2", "100")
    page = new_page(f"{url}/receipt?request=R1")
    button(page, "Request again").first.click()
    sees(page, "The ledger would refuse it")
    records(desk).ledger.decide("R2", amount=None, by=["reviewer-2"], reason="generated")
    eventually(lambda: not records(desk).ledger.refund("R2").counts)
    sees(page, "Paying it takes a new request.")
    expect(page.get_by_text("Other refunds take")).to_have_count(0)
    sees(page, "The ledger would refuse it")
    button(page, "Request again").first.click()
    sees(page, "Receipt for refund R1-again-")
    expect(page.get_by_text("The ledger would refuse it")).to_have_count(0)
    assert "Receipt for refund R1-again-" in download(page, "Download receipt")


def test_the_totals_follow_the_filters_and_a_customer_is_found_by_part_of_their_id(desk, url, new_page):
    for name, customer, amount in (("R1", "MÜLLER-7", "10"), ("R2", "other", "12"), ("R3", "Müller-8", "50")):
        add_payment(desk, name, customer=customer)
        request_refund(desk, name, amount, name)
    page = new_page(f"{url}/refunds")
    figures = page.locator(".pd-figures .pd-number")
    expect(figures).to_have_text(["£22.00", "£50.00"])
    fill(page, "Customer", "müller")
    page.keyboard.press("Enter")
    expect(figures).to_have_text(["£10.00", "£50.00"])
    choose(page, "State", "Paid")
    expect(figures).to_have_text(["£10.00"])
    expect(page.get_by_role("link", name="Receipt")).to_have_count(1)


def test_without_sign_in_a_reviewer_voids_a_payment_under_their_own_name(desk, url, new_page):
    add_payment(desk)
    page = new_page(f"{url}/import")
    act_as(page, "reviewer-2")
    page.get_by_role("button", name="Void a payment").click()
    fill(page, "Payment id", "P1")
    fill(page, "Why", "It was in pence")
    click(page, "Void it")
    sees(page, "The payment of £120.00 is voided")
    assert (records(desk).ledger.payment("P1"), [*desk.audit.as_stored(ADMIN, Filter())][-1].actor) == (
        None,
        "reviewer-2",
    )


def test_settle_is_offered_for_what_it_can_mend_and_says_what_it_did(desk, url, new_page):
    decide(desk, waiting(desk, "R1", "900"))
    add_payment(desk, "P2", refunded_elsewhere=5_00)
    unsent = dict.fromkeys(("payment_status", "provider", "provider_id", "sent_at", "check_at"))
    records(desk).ledger.note("R1", decision="rejected", **unsent)
    page = new_page(f"{url}/refunds")
    click(page, "Reconcile")
    sees(page, "Settle takes over the provider's word on 1 difference")
    sees(page, "Settling cannot mend this")
    click(page, "Settle")
    sees(page, "Request R1: now £900.00 succeeded, where the ledger had £900.00 rejected.")
    expect(button(page, "Settle")).to_have_count(0)
    assert desk.refunds.receipts.receipt(ADMIN, "R1").entries[-1].actor == "reviewer-1"
