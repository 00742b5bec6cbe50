"""Reviewers decide refunds in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.acting import ADMIN, REJECT, REVIEWER_2, add_payment, decide, listed, payouts, waiting
from tests.support.browsing import (
    PHONE,
    act_as,
    button,
    click,
    double_click,
    fill,
    open_section,
    rows,
    sees,
    sidebar,
    stop_refreshing,
)
from tests.support.places import eventually
from tests.support.processes import fill_disk
from tests.support.records import records


def test_refunds_are_launched_from_the_sidebar_and_one_is_approved_and_one_rejected(desk, url, new_page):
    add_payment(desk)
    page = new_page(url)
    sees(sidebar(page), "Launch a demo")
    open_section(page, "Try a scenario")
    double_click(button(sidebar(page), "One approver"))
    sees(sidebar(page), "Now waiting at refund/approve")
    act_as(page, "developer")
    open_section(page, "New refund")
    for label, text in {"Payment id": "P2", "Amount": "£30", "Reason for the refund": "Wrong size"}.items():
        sidebar(page).get_by_role("textbox", name=label).fill(text)
    click(sidebar(page), "Request refund")
    expect(sidebar(page).locator(".pd-notice.pd-red")).to_contain_text("Refused.")
    expect(sidebar(page).get_by_role("textbox", name="Amount")).to_have_value("£30")
    sidebar(page).get_by_role("textbox", name="Payment id").fill("P1")
    # Two separate clicks, so that only the idempotency key stands between them and two refunds.
    button(sidebar(page), "Request refund").evaluate("button => (button.click(), setTimeout(() => button.click(), 20))")
    expect(rows(page)).to_have_count(2)
    click(page, "Act as reviewer-1")

    sees(page, "Refund £45.00 of £120.00; £0.00 already refunded; £75.00 left after this.")
    sees(page, "Local state of approve")
    click(page, "Approve £45.00")
    sees(page, "Refund £30.00 of £120.00")
    expect(page.locator(".pd-map .pd-waits")).to_have_text(["approve", "refund"])
    click(page, "Reject…")
    click(page, "Reject with this reason")
    expect(page.locator(".pd-controls .pd-error")).to_contain_text("Wrong size: Give a reason for rejecting")
    fill(page, "Reason", "Worn already")
    click(page, "Reject with this reason")
    sees(page, "Nothing is waiting")
    expect(page.locator(".pd-outcome.pd-gray")).to_contain_text("Worn already")

    refunds = sorted((refund.amount, refund.status) for refund in desk.refunds.book.all(REVIEWER_2))
    assert refunds == [(30_00, "refused"), (30_00, "rejected"), (45_00, "succeeded")]
    assert [amount for _, amount in payouts(desk)] == [45_00]


def test_on_a_phone_a_link_in_the_sidebar_closes_it(url, new_page):
    page = new_page(url, **PHONE)
    page.get_by_test_id("stExpandSidebarButton").click()
    open_section(page, "Try a scenario")
    click(sidebar(page), "One approver")
    sidebar(page).get_by_role("link", name="Open it").click()
    expect(sidebar(page)).to_have_attribute("data-collapsed", "true")
    sees(page, "as it was when the refund was requested")


def test_a_stale_tab_decides_nothing_and_says_who_did(desk, url, new_page):
    first, second = waiting(desk, "R1", "45.00"), waiting(desk, "R2", "45.00")
    page = new_page("about:blank")
    stop_refreshing(page)
    page.goto(f"{url}/review?pause={first}")
    sees(page, "Local state of approve")
    decide(desk, first, REJECT, REVIEWER_2)
    click(page, "Approve £45.00")
    expect(page.locator(".pd-outcome.pd-red")).to_contain_text("Refund R1 Already rejected by reviewer-2")
    assert ([(item.id, item.votes) for item in listed(desk)], payouts(desk)) == ([(second, 0)], [])


def test_two_people_claim_comment_and_approve_a_lowered_amount_that_a_third_requested(desk, url, new_page):
    address = f"{url}/review?pause={waiting(desk, 'R1', '1200.00', who=REVIEWER_2)}"
    page = new_page(address)
    click(page, "Claim")
    expect(button(page, "Release")).to_be_visible()
    fill(page, "Comment", "Only the sofa came back")
    page.keyboard.press("Enter")
    other = new_page(address)
    act_as(other, "reviewer-2")
    sees(other, "reviewer-1 has claimed this")
    sees(other, "Only the sofa came back")

    click(page, "Approve less…")
    fill(page, "Amount in GBP", "1,300.00")
    fill(page, "Why less", "Delivery is not refunded")
    click(page, "Approve this amount")
    sees(page, "at most the £1,200.00 asked for")
    fill(page, "Amount in GBP", "£1,100")
    click(page, "Approve this amount")
    sees(page, "Vote 1 of 2 is counted")
    other.reload()
    sees(other, "You made this request, so others must approve it")
    click(other, "Act as reviewer-3")
    click(other, "Approve £1,100.00")
    assert eventually(lambda: payouts(desk)) == [("R1", 1100_00)]
    sees(page, "Refunded £1,100.00, approved by reviewer-1 and reviewer-3")


def test_markdown_in_a_reason_shows_as_text(desk, url, new_page):
    reason = f"**bold** ![pixel]({url}/pixel.png) [link]({url}/link) <b>tag</b> $x$ :red[y] \"' {url}/bare"
    page = new_page(f"{url}/review?pause={waiting(desk, 'R1', '45.00', reason=reason)}")
    sees(page, "Local state of approve")
    expect(page.get_by_text(reason, exact=True).first).to_be_visible()
    marked_up = page.get_by_test_id("stMain").locator(f'[src^="{url}/pixel"], [href^="{url}/"], b, strong')
    expect(marked_up).to_have_count(0)
    click(page, "Approve £45.00")
    expect(page.locator(".pd-outcome")).to_contain_text("<b>tag</b>")


def test_an_empty_desk_loads_sample_data_in_one_click(desk, url, new_page):
    page = new_page(url)
    double_click(button(page.locator(".pd-workspace"), "Load sample data"))
    expect(rows(page).first).to_be_visible()
    eventually(lambda: not desk.launcher.starting(ADMIN))
    assert [refund.reason.endswith("(generated)") for refund in desk.refunds.book.all(REVIEWER_2)] == [True] * 30
    page.reload()
    page.get_by_label("Select this page").click()
    click(page, "Approve…")
    sees(page.get_by_role("dialog"), "medium risk")


def test_a_failed_refund_keeps_its_headline_and_is_retried_from_its_own_view(desk, url, new_page):
    desk.refunds.samples.scenario(REVIEWER_2, "Provider stays down")
    page = new_page(f"{url}/?view=trouble")
    expect(rows(page)).to_contain_text("Provider stays down (generated)£20.00failedsample-")
    expect(page.get_by_role("link", name="1 refund in trouble")).to_have_css("display", "block")
    page.get_by_text("The failed attempt of").click()
    sees(page, "Traceback")
    click(page, "Retry")
    assert [amount for _, amount in eventually(lambda: payouts(desk))] == [20_00]


def test_a_full_disk_is_a_clear_error_and_the_same_click_works_once_there_is_room(desk, place, url, new_page):
    page = new_page(f"{url}/review?pause={waiting(desk, 'R1', '45.00')}")
    sees(page, "Local state of approve")
    fill_disk(place.server.pid)
    click(page, "Approve £45.00")
    sees(page.locator(".pd-controls"), "The desk database cannot be used")
    assert (records(desk).decisions.of_thread("refund-R1"), payouts(desk)) == ([], [])
    fill_disk(place.server.pid, full=False)
    click(page, "Approve £45.00")
    sees(page, "Refunded £45.00, approved by reviewer-1")
    assert payouts(desk) == [("R1", 45_00)]


@pytest.mark.alone
def test_twenty_sessions_on_one_server_each_decide_their_own_refund(desk, url, new_page):
    expected = [(f"R{pounds}", pounds * 100) for pounds in range(30, 50)]
    ids = [waiting(desk, name, str(amount // 100)) for name, amount in expected]
    # Each tab is a session of its own, and one window's tabs share its cache.
    window = new_page("about:blank").context
    pages = [window.new_page() for _ in ids]
    for page, pause_id in zip(pages, ids, strict=True):
        page.goto(f"{url}/review?pause={pause_id}")
    for page, (_, amount) in zip(pages, expected, strict=True):
        click(page, f"Approve £{amount // 100}.00")
    for page, (_, amount) in zip(pages, expected, strict=True):
        sees(page, f"Refunded £{amount // 100}.00, approved by reviewer-1")
    waiting(desk, "late", "99.00")
    for page in pages:
        sees(page, "Refund late")
        expect(page.locator('[data-testid="stException"], .pd-notice.pd-red, .pd-outcome.pd-red')).to_have_count(0)
    assert sorted(payouts(desk)) == expected
