"""Two reviewers on one queue. What arrives from one never changes what the other's keys and clicks do."""

import random
import re
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.support.acting import ADMIN, listed, payouts, waiting
from tests.support.browsing import PHONE, Line, button, click, fill, row, rows, sees, sidebar, title
from tests.support.sharing import Shared, hears, settled

# As shortcuts, these would open, select, claim and begin to reject other requests.
TAIL = "jj x c r kk m jr check"


@pytest.fixture
def shared(desk, place):
    with Shared(desk, place) as shared:
        yield shared


def queue_of(desk, *amounts):
    return [waiting(desk, f"R{number}", str(amount)) for number, amount in enumerate(amounts, 1)]


@pytest.mark.parametrize("act", ["approve", "claim"])
def test_a_box_outlasts_a_colleagues_act_with_its_text_and_focus_and_the_news_beside_it(desk, shared, new_page, act):
    ids = queue_of(desk, 31, 32, 33, 34)
    page = new_page(shared.url)
    for pause_id, key, box in ((ids[0], "r", "Reason"), (ids[1], "m", "Comment")):
        row(page, pause_id).click()
        assert settled(page) == pause_id
        page.keyboard.type(f"{key}Wrong ")
        assert shared.colleague(act, pause_id)
        sees(page.locator("#pd-above"), re.compile("has been approved by reviewer-2|reviewer-2 has claimed"))
        page.keyboard.type(TAIL)
        expect(page.get_by_role("textbox", name=box)).to_have_value(f"Wrong {TAIL}")
        if key == "r":
            settled(page)
            page.keyboard.press("Control+Enter")
            sees(page.locator("#pd-error"), "reviewer-2")
            expect(page.get_by_role("textbox", name=box)).to_have_value(f"Wrong {TAIL}")
    assert (settled(page), shared.acts()) == (ids[1], [])


def test_letters_that_find_no_box_are_no_shortcuts_and_neither_are_those_after_a_reload(desk, shared, new_page):
    first, second, _ = queue_of(desk, 31, 32, 33)
    page = new_page(shared.url)
    assert settled(page) == first and shared.colleague("approve", first)
    sees(page, "Open the next one")
    page.keyboard.type(f"r{TAIL}")
    page.keyboard.press("Control+Enter")
    sees(page, "the keys are off")
    assert settled(page) == first
    page.keyboard.press("Escape")
    page.keyboard.type("j")
    assert settled(page) == second
    page.keyboard.type("rWrong ")
    page.reload()
    settled(page)
    page.keyboard.type(TAIL)
    page.keyboard.press("Control+Enter")
    sees(page, "ejected by reviewer-1")
    assert shared.acts() == [("reject", second, f"Wrong {TAIL}")]


def test_the_key_pays_nothing_while_a_comment_is_unsent_or_another_button_has_the_focus(desk, shared, new_page):
    first, _ = queue_of(desk, 31, 32)
    page = new_page(shared.url)
    settled(page)
    page.keyboard.type("mDo not pay")
    click(page, "Skip")
    page.go_back()
    assert settled(page) == first
    page.keyboard.press("Control+Enter")
    sees(page.locator("#pd-comments .pd-message"), "Do not pay")
    button(page.locator(".pd-controls"), "Reject…").focus()
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("textbox", name="Reason")).to_be_focused()
    assert shared.acts() == [("comment", first, "Do not pay")]


def test_a_late_result_moves_nothing_once_the_person_has_gone_on_typing(desk, shared, new_page):
    first, _ = queue_of(desk, 31, 32)
    page = new_page("about:blank")
    line = Line(page)
    page.goto(shared.url)
    settled(page)
    with line.losing("answers"):
        page.keyboard.type("mFirst\nSecond")
    sees(page.locator("#pd-comments .pd-message"), "First")
    expect(page.get_by_role("textbox", name="Comment")).to_have_value("Second")
    click(page.locator(".pd-controls"), "Reject…")
    page.keyboard.type("No")
    settled(page)
    with line.losing("answers"):
        page.keyboard.press("Control+Enter")
        page.keyboard.type(" and")
    sees(page, "has been rejected by reviewer-1")
    page.keyboard.type(TAIL)
    assert (settled(page), shared.acts()) == (first, [("comment", first, "First"), ("reject", first, "No")])


def test_the_key_acts_on_the_selection_which_outlasts_a_reload_and_pays_no_more_than_was_confirmed(
    desk, shared, new_page
):
    opened, small, large, gone = queue_of(desk, 31, 32, 1500, 34)
    page = new_page(shared.url)
    row(page, gone).get_by_role("checkbox").click()
    assert shared.colleague("reject", gone)
    page.mouse.move(900, 300)
    expect(rows(page)).to_have_count(3)
    page.keyboard.press("Control+Enter")
    sees(page.get_by_role("dialog"), "Already rejected by reviewer-2")
    click(page, "Cancel")
    for pause_id in (small, large):
        row(page, pause_id).get_by_role("checkbox").click()
    page.reload()
    assert settled(page) == opened
    page.keyboard.press("Control+Enter")
    expect(page.locator(".pd-figure").first).to_contain_text("£32.00")
    assert shared.colleague("approve", large)
    click(page, "Approve 2")
    sees(page.get_by_role("dialog"), "more than you confirmed")
    desk.applier.apply_all()
    assert (shared.acts(), payouts(desk)) == ([("approve", small, "")], [("R2", 32_00)])


def test_approving_less_warns_of_the_vote_that_it_voids_and_next_goes_on_from_the_old_amount(desk, shared, new_page):
    lowered, after, *_ = queue_of(desk, 1500, 1400, 1300, 500)
    page = new_page(f"{shared.url}/?sort=amount")
    click(page, "Approve less…")
    fill(page, "Amount in GBP", "1,100")
    fill(page, "Why less", "One was kept")
    assert shared.colleague("lower", lowered)
    sees(page, "Another amount voids the vote of reviewer-2")
    click(page, "Approve this amount")
    sees(page, "reviewer-2 has lowered it to £900.00")
    fill(page, "Amount in GBP", "900")
    click(page, "Approve this amount")
    expect(title(page)).to_have_text("Refund R2")
    assert (settled(page), shared.acts()) == (after, [("approve", lowered, "One was kept")])
    page.get_by_role("link", name="Decided").click()
    page.get_by_role("searchbox").fill("£900.00")
    expect(rows(page)).to_have_text([re.compile(r"Refund R1£900.00.*was £1,500.00")])


@pytest.mark.parametrize("device", [{}, PHONE], ids=["wide", "phone"])
def test_next_is_the_next_by_the_lists_order_whatever_has_gone(desk, shared, new_page, device):
    ids = queue_of(desk, *range(31, 56))
    page = new_page(f"{shared.url}/?pause={ids[21]}", **device)
    sees(page, "22 of 25")
    assert all(shared.colleague("reject", pause_id) for pause_id in ids[:3])
    click(page, "Approve £52.00")
    expect(title(page)).to_have_text("Refund R23")
    for come_back in (page.go_back, lambda: [page.go_back(), page.reload()]):
        settled(page)
        come_back()
        expect(title(page)).to_have_text("Refund R22")
        click(page, "Open the next one")
        expect(title(page)).to_have_text("Refund R23")
    click(page, "Skip")
    click(page, "Skip")
    click(page, "Approve £55.00")
    sees(page, "This is the last in the list")
    assert settled(page) == ids[24]
    sees(page, "Open the next one")
    expect(page.locator(".pd-late")).to_be_hidden()
    click(page, "Go to the first")
    expect(rows(page).first).to_contain_text("Refund R4")


def test_back_keeps_a_search_and_a_fresh_tab_outlasts_a_restart(desk, shared, new_page):
    _, second = queue_of(desk, 31, "161.61")
    page = new_page(shared.url)
    page.get_by_role("searchbox").fill("£161.61")
    expect(rows(page)).to_have_count(1)
    sidebar(page).get_by_role("link", name="Refunds").click()
    fill(page, "Search", "R1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Receipt")).to_have_count(1)
    sidebar(page).get_by_role("link", name="Threads").click()
    sees(page, "Last active")
    page.go_back()
    expect(page.get_by_role("link", name="Receipt")).to_have_count(1)
    expect(page.get_by_role("textbox", name="Search")).to_have_value("R1")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("£161.61")

    page.reload()
    settled(page)
    page.keyboard.type("rWrong ")
    shared.close()
    sees(page, "Reconnecting")
    # Long enough for Streamlit to give up on the first tries.
    page.keyboard.type(TAIL, delay=300)
    shared.restart()
    settled(page)
    page.keyboard.press("Control+Enter")
    sees(page, "ejected by reviewer-1")
    assert shared.acts() == [("reject", second, f"Wrong {TAIL}")]


class Shift:
    """Reviewer-1 works at random, and notes what each act was meant for. Reviewer-2 gets in the way."""

    def __init__(self, desk, shared, page, order, seed):
        self.desk, self.shared, self.page, self.order = desk, shared, page, order
        self.random, self.meant, self.met = random.Random(seed), [], Counter()

    def open_ones(self):
        return {item.id for item in listed(self.desk, ADMIN, limit=99)}

    def interfere(self, shown):
        """On any request, and often on the open one. The page may or may not have heard of it before the next key."""
        for pause_id in (self.random.choice(self.order), shown):
            act = self.random.choice(["approve", "reject", "lower", "claim", *[None] * 4])
            if act and self.shared.colleague(act, pause_id) and pause_id == shown:
                self.met["interference"] += 1
                if self.random.random() < 0.7:
                    hears(self.page)

    def write(self, act, shown):
        words = f"No {len(self.meant)} {TAIL}"
        self.meant.append((act, shown, words))
        self.page.keyboard.type(f"{'m' if act == 'comment' else 'r'}{words[:4]}")
        self.interfere(shown)
        if self.random.random() < 0.1:
            self.restart()
        self.page.keyboard.type(words[4:])
        settled(self.page)
        self.page.keyboard.press("Control+Enter")

    def restart(self):
        self.met["restart"] += 1
        self.shared.restart()

    def step(self, act):
        page, shown = self.page, settled(self.page)
        self.interfere(shown)
        settled(page)
        if act in ("reject", "comment"):
            self.write(act, shown)
        elif act == "approve":
            self.meant.append((act, shown, ""))
            page.keyboard.press("Control+Enter")
        elif act == "claim":
            self.meant += [("claim", shown, ""), ("release", shown, "")]
            page.keyboard.press("c")
        elif act == "skip":
            click(page, "Skip")
        elif act == "back" and page.evaluate("navigation.canGoBack"):
            page.go_back()
        elif act == "restart":
            self.restart()
        elif act == "reload":
            page.reload()
        now = settled(page)
        if act != "back" and now != shown:
            self.met["moved on"] += 1
            start, end = self.order.index(shown), self.order.index(now)
            assert act in ("approve", "reject", "skip") and start < end
            assert self.open_ones().isdisjoint(self.order[start + 1 : end])
        elif act == "skip":
            assert self.open_ones().isdisjoint(self.order[self.order.index(shown) + 1 :])
        self.tidy()

    def tidy(self):
        """Give up what was refused, as a person who looks up from the keyboard does."""
        self.page.locator("article textarea").evaluate_all("boxes => boxes.forEach(box => box.value = '')")
        for cancel in button(self.page, "Cancel").filter(visible=True).all():
            cancel.click()
        title(self.page).click()


@pytest.mark.parametrize(("seed", "sort"), [(1, "oldest"), (2, "newest")])
def test_every_act_of_a_random_shift_is_on_the_request_shown_and_none_is_passed_over(
    desk, shared, new_page, seed, sort
):
    ids = queue_of(desk, *(1200 + number if number % 3 else 40 + number for number in range(64)))
    order = ids if sort == "oldest" else ids[::-1]
    shift = Shift(desk, shared, new_page(f"{shared.url}/?sort={sort}&pause={order[16]}"), order, seed)
    acts = [*["approve", "reject", "skip"] * 6, *["comment", "claim", "back", "reload"] * 3, "restart"]
    shift.random.shuffle(acts)
    for act in acts:
        shift.step(act)
        if settled(shift.page) not in shift.open_ones():
            shift.step("skip")
    recorded = Counter(shared.acts())
    assert not recorded - Counter(shift.meant)
    assert {act for act, *_ in recorded} >= {"approve", "reject", "comment"}
    assert shift.met["interference"] >= 5 and shift.met["moved on"] >= 8
