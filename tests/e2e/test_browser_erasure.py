"""An admin erases a customer in Chromium."""

from playwright.sync_api import expect

from pausedesk.history.audit import Filter
from tests.support.acting import ADMIN, decide, request_refund
from tests.support.browsing import act_as, button, click, double_click, fill, sees
from tests.support.places import eventually
from tests.support.planting import PEOPLE, plant_refunds, stored

GONE = "zq7gone"


def test_an_erasure_is_counted_confirmed_and_done_once_for_what_was_counted(make_desk, place, new_page):
    desk = make_desk(people=PEOPLE)
    plant_refunds(desk, "a", GONE)
    later = request_refund(desk, "later", "47", "a", reason=GONE)
    with place.serve(env={"PAUSEDESK_PEOPLE__ADMIN__ROLES": '["admin"]'}) as url:
        page = new_page(url)
        act_as(page, "admin")
        page.get_by_role("link", name="Erasure").click()
        fill(page, "The customer's id", f"{GONE}-customer")
        click(page, "Count what goes…")
        sees(sheet := page.get_by_role("dialog"), "'refund-later' in default, since it waits for a decision.")
        decide(desk, later)
        eventually(lambda: not desk.applier.due())
        click(sheet, "Erase")
        sees(sheet, "nothing was erased")
        assert desk.audit.verify(ADMIN).erased == 0

        page.keyboard.press("Escape")
        click(page, "Count what goes…")
        sees(sheet, "refund-later")
        double_click(button(sheet, "Erase"))
        sees(page, "Erased.")
        expect(sheet).to_have_count(0)
        assert GONE not in page.url
        page.goto(f"{url}/thread?id=refund-a-paid")
        sees(page, "was erased at")
    assert stored(place, GONE) == {}
    assert [row["actor"] for row in desk.audit.export(ADMIN, Filter()) if row["action"] == "erased"] == ["admin"] * 4
