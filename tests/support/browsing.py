"""Steps that browser tests share."""

from contextlib import suppress

from playwright.sync_api import TimeoutError as Unseen
from playwright.sync_api import expect

from tests.support.places import eventually


def sidebar(page):
    return page.get_by_test_id("stSidebar")


def choose(page, label, option):
    """Pick an option of a select box. Its list closes when anything around it scrolls, and is then opened again."""

    def picked():
        page.get_by_role("combobox", name=label).click()
        with suppress(Unseen):
            page.get_by_role("option", name=option, exact=True).click(timeout=10_000)
            return True

    eventually(picked)


def act_as(page, name):
    choose(page, "Acting as", name)


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def sees(within, text):
    expect(within.get_by_text(text).first).to_be_visible()
