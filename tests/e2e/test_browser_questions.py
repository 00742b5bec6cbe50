"""Other people's questions in the workspace, and every page at every width, on one served desk."""

import json
import re

import pytest
from playwright.sync_api import expect

from pausedesk.graphs.attached import Attached
from pausedesk.models.data import plain
from tests.support import eliciting, workshop_graphs
from tests.support.acting import ANALYST, REVIEWER_2, decide, waiting
from tests.support.browsing import PHONE, button, click, fill, rows, sees, serious_faults
from tests.support.demos import launch
from tests.support.desks import open_desk
from tests.support.paths import ROOT
from tests.support.places import Place, eventually

GRAPHS = dict.fromkeys(("banker", "booking", "plain"), workshop_graphs) | {"hotel": eliciting}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    place = Place(tmp_path_factory.mktemp("questions"))
    attached = [Attached(name=name, graph=getattr(module, name)) for name, module in GRAPHS.items()]
    options = [f"--graph={name}={module.__name__}:{name}" for name, module in GRAPHS.items()]
    with open_desk(place.settings(), attached) as desk, place.serve(*options, env={"PYTHONPATH": str(ROOT)}) as url:
        yield desk, url, place


def asking(served, graph, given=None):
    """Launch the graph, and give its thread's id and the address of its pause."""
    desk, url, _ = served
    thread_id = launch(desk, graph, given).id
    [pause] = eventually(lambda: desk.history.thread(ANALYST, thread_id).pauses)
    return thread_id, f"{url}/?pause={pause.id}"


def calling(served, *calls, before=()):
    return asking(served, "banker", {"messages": [*before, ["user", json.dumps(calls)]]})


def tool_results(served, thread_id):
    eventually(lambda: served[0].history.thread(ANALYST, thread_id).status == "done")
    return [
        m["content"]
        for m in plain(served[0].history.thread(ANALYST, thread_id).values["messages"])
        if m["type"] == "tool"
    ]


def test_an_edit_is_shown_before_it_is_sent_and_is_called_edited_afterwards(served, new_page):
    turns = [[role, f"{role} {number}"] for number in range(30) for role in ("user", "assistant")]
    account = "line one\r\n" + "x" * 30_000
    thread_id, address = calling(served, ["transfer", {"account": account, "amount": 100}], before=turns)
    page = new_page(address)
    expect(page.locator("#pd-question th")).to_have_text(["account", "amount"])
    expect(page.locator("#pd-conversation .pd-from-user").last).to_be_visible()
    sees(page, "assistant 29")
    for count, newest in ((59, "user 29"), (54, "assistant 26"), (39, "user 19")):
        expect(page.get_by_text(newest, exact=True)).to_be_hidden()
        page.get_by_text(f"{count} earlier messages").click()
        sees(page, newest)
    sees(page, "user 0")

    click(page, "Edit…")
    fill(page, "amount", "forty")
    click(page, "Review the edit")
    sees(page, "amount: 'forty' is not a number")
    fill(page, "amount", "49.99")
    click(page, "Review the edit")
    expect(page.get_by_role("dialog").locator(".pd-removed, .pd-added")).to_have_text(["100", "49.99"])
    assert serious_faults(page, "#pd-sheet") == []
    click(page, "Go back")
    fill(page, "amount", "1,049")
    click(page, "Review the edit")
    click(page, "Approve as edited")
    sees(page, "Edited and approved by reviewer-1")
    assert tool_results(served, thread_id)[0].endswith(f"sent 1049 to {account!r}, urgent False")

    page.get_by_role("link", name="Decided").click()
    expect(rows(page).first).to_contain_text("amount=1049)edited")
    expect(page.locator(".pd-request").locator(".pd-removed, .pd-added")).to_have_text(["100", "1049"])
    page.get_by_role("link", name="History").click()
    sees(page, "Edited transfer's amount from 100 to 1049")


def test_several_calls_are_decided_one_by_one(served, new_page):
    thread_id, address = calling(served, ["transfer", {"account": "A", "amount": 5}], ["close", {"account": "B"}])
    page = new_page(address)
    click(page, "Decide each…")
    page.get_by_role("group", name="1. transfer").get_by_label("Approve").check()
    click(page, "Review the decisions")
    sees(page, "Choose what to do with close")
    close = page.get_by_role("group", name="2. close")
    close.get_by_role("radio", name="Reject").check()
    fill(close, "Reason for the model", "Still in use")
    click(page, "Review the decisions")
    click(page, "Send the decisions")
    assert sorted(["Still in use" in result for result in tool_results(served, thread_id)]) == [False, True]
    sees(page.locator(".pd-outcome"), "transfer returned: sent 5 to 'A', urgent False. close was rejected.")
    page.get_by_role("link", name="Decided").click()
    expect(rows(page).first).to_contain_text("partly rejected")


def test_an_edit_that_the_tool_refuses_is_reported_in_red_under_its_new_amount(served, new_page):
    thread_id, address = calling(served, ["transfer", {"account": "A", "amount": 100}])
    page = new_page(address)
    expect(rows(page).filter(has_text=thread_id).locator(".pd-about")).to_have_text(f"developer · {thread_id} · banker")
    click(page, "Edit…")
    fill(page, "amount", "49.99")
    click(page, "Review the edit")
    click(page, "Approve as edited")
    expect(page.locator(".pd-outcome.pd-red")).to_contain_text(
        re.compile(r"^transfer\(account=A, amount=49.99.*failed")
    )
    page.locator(".pd-outcome").get_by_role("link", name="Open").click()
    sees(page.locator(".pd-call .pd-notice.pd-red"), "valid integer")


def test_a_call_that_fails_after_a_bulk_approval_is_reported_and_marked_in_the_list(served, new_page):
    for amount in (7.5, 7):
        calling(served, ["transfer", {"account": "in-bulk", "amount": amount}])
    page = new_page(f"{served[1]}/?search=in-bulk")
    expect(rows(page)).to_have_count(2)
    page.get_by_label("Select this page").click()
    click(page, "Approve…")
    click(page, "Approve 2")
    click(page, "Done")
    expect(page.locator(".pd-outcome.pd-red")).to_contain_text(re.compile(r"amount=7\.5.*transfer failed"))
    page.get_by_role("link", name="Decided").click()
    expect(rows(page)).to_have_count(2)
    expect(rows(page).filter(has_text="then failed")).to_contain_text("amount=7.5")


def test_a_schema_gets_proper_controls_and_only_an_image_of_its_own_is_loaded(served, new_page):
    photo = f"{served[1]}/photo.png"
    thread_id, address = asking(served, "booking", {"order": photo})
    page = new_page(address)
    expect(page.locator("#pd-question img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("#pd-question").get_by_role("link")).to_have_attribute("href", photo)
    expect(page.locator(".pd-with-bar :is(label, legend):has(.pd-required)")).to_have_text(
        ["guest *", "day *", "room *"]
    )
    fill(page, "guest", "Zoë")
    page.locator("input[type=date]").fill("2030-02-01")
    fill(page, "nights", "1.5")
    for mend, words in (
        (lambda: None, "room is required"),
        (page.get_by_label("south").check, "nights: 1.5 is not a whole number"),
        (lambda: fill(page, "nights", "2"), "Answered by reviewer-1"),
    ):
        mend()
        click(page, "Send answer")
        sees(page, words)
    log = eventually(lambda: served[0].history.thread(ANALYST, thread_id).values.get("log"))
    assert log == [{"guest": "Zoë", "day": "2030-02-01", "room": "south", "nights": 2}]


def test_an_mcp_elicitation_is_accepted_with_its_form_or_declined(served, new_page):
    def heard(thread_id):
        return eventually(lambda: served[0].history.thread(ANALYST, thread_id).values.get("log"))

    thread_id, address = asking(served, "hotel", {"order": "guest terms"})
    page = new_page(address, **PHONE)
    expect(page.locator("#pd-question").get_by_role("link")).to_have_attribute("href", eliciting.TERMS)
    fill(page.get_by_role("group", name="Who stays?"), "name", "customer-1")
    click(page, "Accept all 2")
    sees(page, "room is required")
    page.wait_for_function(FITS)
    assert serious_faults(page, ".pd-workspace") == []
    page.get_by_label("south").check()
    click(page, "Accept all 2")
    stay = {"name": "customer-1", "nights": 1, "room": "south"}
    assert heard(thread_id) == [{"guest": ["accept", stay], "terms": ["accept", None]}]

    thread_id, address = asking(served, "hotel", {"order": "guest"})
    page = new_page(address)
    click(page, "Decline…")
    fill(page, "Reason", "Nobody stays")
    click(page, "Decline with this reason")
    assert heard(thread_id) == [{"guest": ["decline", None]}]


def test_a_thread_that_may_be_running_is_continued_only_with_the_override(served, new_page):
    desk, url, place = served
    with place.app_saver(foreign=False) as saver:
        config = {"configurable": {"thread_id": "own-run"}, "metadata": {"graph_id": "plain"}}
        workshop_graphs.plain.copy({"checkpointer": saver}).invoke({"order": "x"}, config, interrupt_before=["second"])
    page = new_page(f"{url}/?view=trouble&search=own-run")
    sees(page, "The application may still be running this thread")
    click(page, "Continue")
    sees(page.locator(".pd-error"), "If you know that it is not, override this (tick the box)")
    page.get_by_label("I know that it is not running").check()
    click(page, "Continue")
    eventually(lambda: desk.history.thread(ANALYST, "own-run").values["log"] == ["first", "second"])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_every_width_and_axe_finds_nothing_serious(served, new_page, scheme):
    desk, url, _ = served
    decide(desk, waiting(desk, f"paid-{scheme}", "45.00"), who=REVIEWER_2)
    waiting(desk, f"large-{scheme}", "4000.00", reason="A long reason " * 9)
    launch(desk, "code-change")
    page = new_page(f"{url}/?search=large-{scheme}", color_scheme=scheme)

    def check(selector):
        for width in (1440, 900, PHONE["viewport"]["width"]):
            page.set_viewport_size({"width": width, "height": 800})
            page.wait_for_function(FITS)
            assert serious_faults(page, selector) == [], (page.url, width)
        page.set_viewport_size({"width": 1440, "height": 800})

    expect(button(page, "Approve £4,000.00")).to_be_enabled()
    page.keyboard.type("x")
    check(".pd-workspace")
    click(page.locator(".pd-picked"), "Reject…")
    sees(page.get_by_role("dialog"), "Reject 1 request?")
    check("#pd-sheet")
    page.keyboard.press("Escape")
    page.get_by_role("searchbox").fill("shipping")
    expect(page.locator("#pd-question .pd-diff .pd-added")).to_contain_text("total >= 50")
    check(".pd-workspace")
    for name, words in (("Threads", "Last active"), ("Refunds", "Receipt"), ("Audit", "Details")):
        page.get_by_role("link", name=name).click()
        sees(page.locator("[class*=st-key-row-]"), words)
        check('[data-testid="stMain"] [data-testid="stHtml"]')


# Nothing scrolls sideways, and no cell of a list is too narrow to read.
FITS = """() => [...document.querySelectorAll('.stMain, .pd-body, .pd-controls, .pd-sheet-body')]
    .every(part => part.scrollWidth <= part.clientWidth + 1)
  && [...document.querySelectorAll('.pd-row > div')].every(at => at.clientWidth >= Math.min(at.scrollWidth, 80))"""
