"""A day in the workspace, with the slips that people make: double clicks, held keys, reloads and a bad line."""

import re

from langgraph.types import Command
from playwright.sync_api import expect

from pausedesk.store.desk.audit import AuditQuery
from tests.support import application as app
from tests.support.acting import REJECT, REVIEWER_2, decide, listed, payouts, waiting
from tests.support.browsing import (
    PHONE,
    Line,
    act_as,
    button,
    centre,
    click,
    double_click,
    fill,
    row,
    rows,
    sees,
    sidebar,
    title,
)
from tests.support.foreign import config
from tests.support.handing import APPLICATION
from tests.support.places import eventually
from tests.support.records import records
from tests.support.shapes import ORDER, asks, chain


def queue_of(desk, count):
    return [waiting(desk, f"R{number}", str(30 + number)) for number in range(1, count + 1)]


def votes(desk):
    entries = records(desk).audit.entries(AuditQuery(actions=("vote", "refused")), None)
    return [(entry.action, entry.thread_id.removeprefix("refund-")) for entry in entries]


def test_a_double_click_or_a_held_key_decides_one_request_and_opens_the_next_row_at_its_top(desk, url, new_page):
    ids = queue_of(desk, 6)
    page = new_page(url)
    row(page, ids[2]).click()
    expect(title(page)).to_have_text("Refund R3")
    page.locator(".pd-body").evaluate("body => body.scrollTop = 500")
    double_click(button(page, "Approve £33.00"))
    expect(title(page)).to_have_text("Refund R4")
    expect(page.locator(".pd-body")).to_have_js_property("scrollTop", 0)
    expect(page.locator(".pd-outcome")).to_contain_text("Refund R3 Refunded £33.00")

    expect(button(page, "Approve £34.00")).to_be_enabled()
    page.keyboard.press("Enter")
    page.keyboard.down("Control")
    for _ in range(15):
        page.keyboard.down("Enter")
        page.wait_for_timeout(100)
    expect(title(page)).to_have_text("Refund R5")
    expect(page.locator(".pd-outcome")).to_contain_text("Refund R4 Refunded £34.00")
    assert votes(desk) == [("vote", "R3"), ("vote", "R4")]


def test_on_a_phone_taps_meant_for_one_request_do_not_pay_the_next(desk, url, new_page):
    waiting(desk, "small", "60")
    waiting(desk, "large", "950")
    page = new_page(url, **PHONE)
    expect(rows(page)).to_have_count(2)
    expect(title(page)).to_be_hidden()
    rows(page).first.tap()
    point = centre(button(page, "Approve £60.00"))
    for _ in range(5):
        page.touchscreen.tap(*point)
        page.wait_for_timeout(600)
    for in_view in (title(page), page.locator("#pd-sum"), page.locator(".pd-outcome"), button(page, "Approve £950.00")):
        expect(in_view).to_be_in_viewport(ratio=1)
    expect(page.locator(".pd-outcome")).to_contain_text("Refund small Refunded £60.00")
    expect(rows(page).first).to_be_hidden()
    menu = page.get_by_test_id("stExpandSidebarButton").bounding_box()
    assert menu["x"] + menu["width"] <= button(page, "Queue").bounding_box()["x"]
    click(page, "Queue")
    expect(rows(page)).to_have_text([re.compile("Refund large")])
    assert votes(desk) == [("vote", "small")]


def test_the_keyboard_alone_does_the_whole_flow(desk, url, new_page):
    queue_of(desk, 4)
    page = new_page(url)
    keys = page.keyboard
    expect(title(page)).to_have_text("Refund R1")
    keys.press("?")
    sees(page.get_by_role("dialog"), "Next request")
    for key in ("Control+Enter", "Escape", "j", "j", "k"):
        keys.press(key)
    expect(title(page)).to_have_text("Refund R2")
    expect(title(page)).to_be_focused()
    keys.press("c")
    sees(page, "claimed by reviewer-1")
    keys.type("mjust a note\n")
    sees(page.locator("#pd-comments .pd-message"), "just a note")
    keys.press("Escape")
    keys.type("rNo receipt")
    expect(button(page, "Reject with this reason")).to_be_enabled()
    keys.press("Control+Enter")
    expect(title(page)).to_have_text("Refund R3")
    expect(title(page)).to_be_focused()
    keys.type("xjx")
    sees(page, "2 selected")
    keys.type("/r1")
    expect(rows(page)).to_have_count(1)
    assert [(item.title, item.reason) for item in desk.inbox.decided(REVIEWER_2).items] == [("Refund R2", "No receipt")]


def test_the_url_and_the_tab_keep_the_place_the_person_and_a_half_typed_reason(desk, url, new_page):
    queue_of(desk, 23)
    page = new_page(url, timezone_id="Asia/Tokyo")
    page.get_by_label("Select this page").click()
    expect(page.locator(".pd-rows :checked")).to_have_count(20)
    rows(page).last.click()
    expect(title(page)).to_have_text("Refund R20")
    click(page, "Skip")
    expect(rows(page)).to_have_count(3)
    sees(page, "21 of 23")
    sees(page, re.compile(r"\d\d:\d\d JST"))

    act_as(page, "reviewer-2")
    expect(page.locator(".pd-rows ul")).to_have_attribute("data-list", re.compile("reviewer-2"))
    page.get_by_role("searchbox").fill("refund")
    page.get_by_label("Sort and filter").click()
    page.get_by_label("Sort", exact=True).select_option("amount")
    expect(title(page)).to_have_text("Refund R23")
    page.get_by_role("link", name="Next page").click()
    rows(page).filter(has_text="Refund R2£").click()
    expect(title(page)).to_have_text("Refund R2")
    click(page.locator(".pd-controls"), "Reject…")
    fill(page, "Reason", "Half a tho")
    other = page.context.new_page()
    other.goto(url)
    act_as(other, "analyst")
    sees(other, "Read-only")

    page.get_by_role("link", name="History").click()
    sees(page, "Timeline")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.get_by_role("textbox", name="Reason")).to_have_value("Half a tho")
        expect(page.get_by_role("combobox", name="Acting as")).to_have_value("reviewer-2")
        expect(page.get_by_role("searchbox")).to_have_value("refund")
        expect(rows(page).locator(".pd-title")).to_have_text(["Refund R3", "Refund R2", "Refund R1"])
        expect(title(page)).to_have_text("Refund R2")
    page.go_back()
    expect(title(page)).to_have_text("Refund R3")


def test_the_list_holds_still_under_the_pointer_and_a_selection_follows_its_requests(desk, url, new_page):
    first, second, third = queue_of(desk, 3)
    page = new_page(f"{url}/?pause={third}")
    row(page, second).get_by_role("checkbox").click()
    place = row(page, second).bounding_box()
    decide(desk, first, REJECT, REVIEWER_2)
    expect(row(page, first)).to_have_class("pd-gone")
    assert row(page, second).bounding_box() == place
    click(page, "Approve…")
    expect(row(page, first)).to_have_count(0)
    sees(page, "Approve 1 request?")
    late = waiting(desk, "R4", "44")
    expect(page.locator(".pd-figure").first).to_contain_text("£32.00")
    click(page, "Approve 1")
    sees(page.get_by_role("dialog"), "approved by reviewer-1")
    assert eventually(lambda: payouts(desk)) == [("R2", 32_00)]
    assert [item.id for item in listed(desk)] == [third, late]
    click(page, "Done")

    ticked = page.locator(".pd-rows :checked")
    expect(rows(page)).to_have_count(2)
    page.get_by_label("Select this page").click()
    waiting(desk, "R5", "45")
    expect(rows(page)).to_have_count(3)
    expect(ticked).to_have_count(2)
    row(page, third).get_by_role("checkbox").click()
    sees(page, "1 selected")
    click(page, "Clear the selection")
    waiting(desk, "R6", "46")
    expect(rows(page)).to_have_count(4)
    expect(ticked).to_have_count(0)
    expect(button(page, "Clear the selection")).to_be_hidden()


def test_a_click_on_a_bad_line_is_visibly_unrecorded_and_then_recorded_once(desk, url, new_page):
    queue_of(desk, 3)
    page = new_page("about:blank")
    line = Line(page)
    page.goto(url)
    expect(button(page, "Approve £31.00")).to_be_enabled()
    with line.losing("asks"):
        click(page, "Approve £31.00")
        expect(page.locator(".pd-outcome")).to_contain_text("Refund R1 Not confirmed yet")
        assert votes(desk) == []
        line.drop()
    expect(page.locator(".pd-outcome")).to_contain_text("Refund R1 Refunded £31.00")

    expect(button(page, "Approve £32.00")).to_be_enabled()
    with line.losing("answers"):
        click(page, "Approve £32.00")
        eventually(lambda: page.wait_for_timeout(50) or len(votes(desk)) == 2)
    # The new session knows nothing of the old one, so only the desk's record of the key can answer.
    page.reload()
    expect(page.locator(".pd-outcome")).to_contain_text("Refund R2 Refunded £32.00")
    assert votes(desk) == [("vote", "R1"), ("vote", "R2")]


def test_a_handed_off_decision_is_followed_until_the_application_has_applied_it(place, saver, hand_off, new_page):
    graph = chain(ask=asks("Ship it?")).compile(saver)
    graph.invoke(ORDER, config())
    desk = hand_off()
    with place.serve("--resume", "application", foreign=True) as url:
        page = new_page(url)
        sees(sidebar(page), desk.launcher.off)
        click(page, "Yes")
        outcome = page.locator(".pd-outcome")
        expect(outcome).to_contain_text(
            "Ship it? (t) Approved by reviewer-1. Recorded, and waiting for the application"
        )
        [decision] = desk.inbox.decided(REVIEWER_2).items
        handed = desk.feed.take(APPLICATION, decision.id)
        expect(outcome).to_contain_text("Taken by")
        graph.invoke(Command(resume={handed.interrupt_id: handed.answer}), config())
        desk.feed.outcome(APPLICATION, decision.id, handed.receipt, None)
        expect(outcome).to_contain_text("The thread is done")

        graph.invoke(ORDER, other := {"configurable": {"thread_id": "other"}})
        click(page, "No")
        expect(outcome).to_contain_text("waiting for the application")
        graph.invoke(Command(resume=True), other)
        page.get_by_role("link", name="Trouble").click()
        expect(page.locator(".pd-bar button")).to_have_text(["Dismiss…"])
        click(page, "Dismiss…")
        fill(page, "Reason", "Answered in the application")
        click(page, "Dismiss with this reason")
        sees(page, "No thread has failed or is stuck")


def test_a_thread_that_went_on_without_its_decision_says_so_and_is_given_up(place, saver, new_page):
    app.lenient.compile(saver).invoke(ORDER, config(), context={"limit": 100})
    app.settings(place, "lenient", context="{}")
    with place.serve(foreign=True) as url:
        page = new_page(url)
        click(page, "No")
        expect(page.locator(".pd-outcome.pd-red")).to_contain_text("but the run failed, and may have acted first")
        page.get_by_role("link", name="Trouble").click()
        expect(page.locator(".pd-bar button")).to_have_text(["Retry", "Ask again", "Give up…"])
        click(page, "Give up…")
        fill(page, "Reason", "Paid back")
        click(page, "Give up with this reason")
        sees(page, "No thread has failed or is stuck")
