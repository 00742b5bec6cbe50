"""The pages fit their reader's zone, role and screen."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from pausedesk.models.data import now
from tests.support.acting import decide, waiting
from tests.support.browsing import PHONE, act_as, download, rows, sees, sidebar
from tests.support.demos import launch


def test_a_reader_whose_date_is_not_utcs_sees_filters_and_exports_their_own_day(desk, url, new_page):
    at = decide(desk, waiting(desk, "R1", "45.00")).decided_at
    zone, offset = ("Pacific/Kiritimati", "+14") if at.hour > 10 else ("Etc/GMT+12", "-12")
    day = at.astimezone(ZoneInfo(zone)).date()
    today, other = (f"from={each}&to={each}" for each in (day, at.date()))
    page = new_page(f"{url}/audit?{today}", timezone_id=zone)
    sees(page, f"To ({zone})")
    sees(page, "Voted to approve")
    assert {(f'"{day}T' in line, f'{offset}:00"' in line) for line in download(page).splitlines()[1:]} == {(True, True)}
    page.goto(f"{url}/threads?{other}")
    sees(page, "Nothing matches")
    for days, said in ((other, "Nothing was compared"), (today, "Refunds that match: 1")):
        page.goto(f"{url}/refunds?{days}")
        page.get_by_role("button", name="Reconcile", exact=True).first.click()
        notice = page.locator(".pd-notice", has_text=said)
        expect(notice).to_contain_class("pd-green" if days == today else "pd-orange")
    page.get_by_role("link", name="Receipt").click()
    file = download(page, "Download receipt")
    assert (f"{at.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M} {offset}" in file, "UTC" in file) == (True, False)
    for name in ("audit", "threads", "insights", "policy", "refunds"):
        page.goto(f"{url}/{name}?from={now().date()}&to={now().date() - timedelta(days=1)}")
        sees(page, "is after the last")


def test_the_samples_are_offered_after_a_demo_and_an_analyst_is_offered_only_what_they_may_use(desk, url, new_page):
    launch(desk, "support")
    page = new_page(url)
    expect(rows(page)).to_have_count(1)
    load, imports = (sidebar(page).get_by_text(name, exact=True) for name in ("Load sample data", "Import"))
    act_as(page, "analyst")
    expect(load.or_(imports)).to_have_count(0)
    act_as(page, "reviewer-1")
    expect(imports).to_be_visible()
    load.click()
    expect(rows(page).nth(5)).to_be_visible()
    expect(load).to_have_count(0)


def test_on_a_phone_a_step_opens_in_view(desk, url, new_page):
    page = new_page(f"{url}/thread?id={launch(desk, 'sticker').id}", **PHONE)
    panel, step = page.locator(".st-key-checkpoint"), page.locator(".st-key-timeline a").nth(2)
    expect(panel).to_contain_text("Step")
    expect(panel).not_to_be_in_viewport()
    # The second tap is on the step that is open already.
    for _ in range(2):
        step.tap()
        expect(page.locator(".st-key-row-linked-step-2-chosen")).to_be_attached()
        expect(panel).to_be_in_viewport(ratio=0.8)
    page.reload()
    expect(panel).to_be_in_viewport(ratio=0.8)
