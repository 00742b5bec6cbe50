"""Steps that browser tests share."""

from contextlib import suppress

from playwright.sync_api import TimeoutError as Unseen
from playwright.sync_api import expect

from tests.support.places import eventually


def sidebar(page):
    return page.get_by_test_id("stSidebar")


def press(target):
    """Click once nothing is loading and no section is opening or closing. Playwright would press sooner, even inside
    a clipped section, and the target could move away before the release."""
    target.wait_for()
    expect(target.page.locator("[data-testid=stSkeleton], details[style*=height]")).to_have_count(0)
    target.click()


def open_section(page, title):
    press(sidebar(page).get_by_text(title, exact=True))


def choose(page, label, option):
    """Pick an option of a select box. Its list closes when anything around it scrolls, and is then opened again."""

    def picked():
        press(page.get_by_role("combobox", name=label))
        with suppress(Unseen):
            page.get_by_role("option", name=option, exact=True).click(timeout=10_000)
            return True

    eventually(picked)


def act_as(page, name):
    choose(page, "Acting as", name)


def click(within, name):
    press(within.get_by_role("button", name=name, exact=True))


def sees(within, text):
    expect(within.get_by_text(text).first).to_be_visible()
