"""Steps that browser tests share."""

from playwright.sync_api import expect


def sidebar(page):
    return page.get_by_test_id("stSidebar")


def choose(page, label, option):
    """Pick an option of a select box."""
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def act_as(page, name):
    choose(page, "Acting as", name)


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def sees(within, text):
    expect(within.get_by_text(text).first).to_be_visible()
