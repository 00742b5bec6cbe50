"""Trying a policy and re-running a thread, in Chromium."""

from playwright.sync_api import expect

from pausedesk.store.desk.thread_list import ThreadQuery
from tests.integration.test_replay import TIERS
from tests.support.acting import ADMIN, REJECT, decide, waiting
from tests.support.browsing import act_as, button, click, double_click, download, fill, sees
from tests.support.demos import launch


def test_a_policy_is_tried_on_the_page_and_its_misses_are_linked_and_exported(desk, url, new_page):
    decide(desk, waiting(desk, "R1", "80"), REJECT), decide(desk, waiting(desk, "R2", "60"))
    page = new_page(f"{url}/policy")
    page.get_by_text("The policy in force", exact=True).click()
    expect(page.locator(".pd-line").filter(has_text="GBP above 1,000")).to_contain_text("2 approvers")
    for text, said in (
        ("", "only an example"),
        ("[[rules", "not valid TOML"),
        (TIERS, "approved 1 case that a person did not"),
    ):
        fill(page, "Tiers and rules, as TOML", text)
        click(page, "Replay")
        sees(page, said)
    sees(page, "2 to 0 reviews")
    assert '"amount": "80.00"' in download(page, "JSON Lines")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Refund R1").click()
    sees(opened.value, "Rejected by reviewer-1")


def test_a_double_click_makes_one_rerun_and_shows_it_beside_its_original(desk, url, new_page):
    thread = launch(desk, "editorial")
    first = list(desk.history.checkpoints(ADMIN, thread.id))[1]["checkpoint_id"]
    page = new_page(f"{url}/thread?id={thread.id}&at={first}")
    act_as(page, "developer")
    page.get_by_role("button", name="Re-run from here").click()
    fill(page, "Edit (JSON)", '{"title": "generated tides"}')
    double_click(button(page, "Re-run"))
    expect(page.get_by_role("link", name="Its history")).to_have_count(2)
    sees(page, "generated tides")
    desk.indexer.catch_up()
    assert desk.threads.page(ADMIN, ThreadQuery(), limit=9).total == 2
