"""Steps that browser tests share."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.paths import ROOT

PHONE = {"viewport": {"width": 390, "height": 760}, "is_mobile": True, "has_touch": True}

# Buttons fade while they take no clicks, and colours that are read half-way through a fade are nobody's colours.
# So fades are ended first, and a reading during which another began is taken again.
AXE_AT_REST = """async selector => {
  for (;;) {
    let hasFaded = false;
    const watcher = new MutationObserver(() => { hasFaded = true; });
    watcher.observe(document.body, {subtree: true, attributeFilter: ['aria-disabled', 'aria-busy', 'inert']});
    document.getAnimations().forEach(each => each.effect.getTiming().iterations > 9 || each.finish());
    const found = await axe.run(selector, {resultTypes: ['violations']});
    watcher.disconnect();
    if (!hasFaded) return found.violations;
  }
}"""


def sidebar(page):
    return page.get_by_test_id("stSidebar")


def open_section(page, title):
    sidebar(page).get_by_text(title, exact=True).click()


def choose(page, label, option):
    """Pick an option of one of Streamlit's select boxes."""
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def act_as(page, name):
    choose(page, "Acting as", name)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def click(within, name):
    """Playwright waits while a button is `aria-disabled`, as those that decide are just after they appear."""
    button(within, name).click()


def fill(within, name, text):
    within.get_by_role("textbox", name=name, exact=True).fill(text)


def sees(within, text):
    expect(within.get_by_text(text).filter(visible=True).first).to_be_visible()


def rows(page):
    return page.locator(".pd-rows li")


def row(page, pause_id):
    return page.locator(f"#row-{pause_id}")


def title(page):
    """The heading of the open request."""
    return page.locator(".pd-request h2")


def centre(target):
    """Where a button is once it takes clicks, for a pointer that then stays there whatever the page does."""
    expect(target).to_be_enabled()
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def double_click(target, gap=120):
    """The second click lands where the first did, on whatever is there by then."""
    mouse = target.page.mouse
    target.click()
    target.page.wait_for_timeout(gap)
    mouse.down(click_count=2)
    mouse.up(click_count=2)


def stop_refreshing(page):
    """Keep the page from hearing of changes, as happens in the second before its next look."""
    page.route("**/pulse/*", lambda route: None)
    page.add_init_script("AbortSignal.timeout = () => undefined")


def serious_faults(page, selector):
    """What axe-core finds in those elements, of the two highest grades."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((ROOT / "node_modules/axe-core/axe.min.js").read_text())
    # A request that has just opened takes no decision, and its buttons are faded meanwhile.
    expect(page.locator("[data-decides][aria-disabled]")).to_have_count(0)
    found = page.evaluate(AXE_AT_REST, selector)
    serious = (fault for fault in found if fault["impact"] in ("serious", "critical"))
    return [(fault["id"], node["html"][:120], node["failureSummary"]) for fault in serious for node in fault["nodes"]]


class Line:
    """Stands between a page and its server, and can lose what either says. Make it before the page loads."""

    def __init__(self, page):
        self._losing = None
        page.route_web_socket("**/_stcore/stream", self._connect)

    @contextmanager
    def losing(self, what):
        """Lose the page's "asks" or the server's "answers"."""
        self._losing = what
        yield
        self._losing = None

    def drop(self):
        self._browser.close()

    def _connect(self, browser):
        self._browser, server = browser, browser.connect_to_server()
        browser.on_message(lambda message: self._losing == "asks" or server.send(message))
        server.on_message(lambda message: self._losing == "answers" or browser.send(message))


def download(within, kind="CSV"):
    """Click an export's button, and give the file's text."""
    page = getattr(within, "page", within)
    with page.expect_download() as started:
        within.get_by_role("button", name=re.compile(f"{kind}$")).first.click()
    return started.value.path().read_text(encoding="utf-8")
