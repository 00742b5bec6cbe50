"""History, insights and the demos, in Chromium, on one served desk."""

import csv
import io
import json
import re

import pytest
from playwright.sync_api import expect

from pausedesk.store.desk.thread_list import ThreadQuery
from tests.support.acting import ANALYST, add_payment, request_refund
from tests.support.browsing import button, choose, click, double_click, download, open_section, sees, sidebar
from tests.support.demos import launch as launch_demo
from tests.support.desks import open_desk
from tests.support.paths import ROOT
from tests.support.places import Place, eventually

MARKDOWN = "=![x](/x.png) <img src=/y.png> **bold** & 100%"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    place = Place(tmp_path_factory.mktemp("workshop"))
    graphs = [f"--graph={name}=tests.support.workshop_graphs:{name}" for name in ("gated", "endless")]
    with (
        open_desk(place.settings()) as desk,
        place.serve(*graphs, env={"PYTHONPATH": str(ROOT)}) as url,
    ):
        yield desk, url


@pytest.fixture
def desk(served):
    return served[0]


@pytest.fixture
def url(served):
    return served[1]


def launch(page, graph, *, thread_id="", **typed):
    open_section(page, "Launch a graph")
    choose(page, "Graph to launch", graph)
    expect(page.locator(f".st-key-launch-{graph}")).to_be_visible()
    for label, text in (typed | {"Thread id": thread_id}).items():
        sidebar(page).get_by_role("textbox", name=label, exact=True).fill(text)
    double_click(button(sidebar(page), "Launch"))
    return page.locator(".st-key-progress")


def follow(within, name):
    within.get_by_role("link", name=re.compile(rf"(^| ){re.escape(name)}$")).first.click()


@pytest.mark.parametrize(
    ("graph", "place", "progress", "label", "outcome"),
    [
        ("editorial", "release/publish", "proofread: spell, drop_repeats", "Continue", "Published “The library"),
        ("support", "billing/refund/approve", "billing › refund: reserve", "Approve £30.00", "Refunded £30.00"),
        ("code-change", "review/work", "test: work", "Approve", "The patch to shipping() was approved by reviewer-1"),
    ],
)
def test_a_demo_is_launched_from_the_sidebar_and_finished(url, new_page, graph, place, progress, label, outcome):
    page = new_page(url)
    panel = launch(page, graph)
    sees(panel, f" at {place}")
    expect(panel).to_contain_text(progress)
    follow(panel, "Open it")
    expect(page.locator(".pd-request")).to_contain_text(panel.locator(".pd-mono").inner_text())
    click(page, label)
    sees(panel, outcome)
    follow(panel, "Its history")
    expect(page.get_by_role("row", name="Outcome")).to_contain_text(outcome)


def test_a_sticker_is_seen_changed_and_approved(desk, url, new_page):
    page = new_page(url)
    follow(launch(page, "sticker"), "Open it")
    image = page.locator("#pd-question img")
    expect(image).to_have_js_property("naturalWidth", 320)
    first = image.get_attribute("src")
    page.get_by_label("Ask for a change").check()
    page.get_by_role("combobox", name="colour").select_option(label="coral")
    click(page, "Send answer")
    expect(page.locator(".pd-outcome")).to_contain_text("Now waiting at review/ask")
    page.goto(f"{url}/?graph=sticker")
    expect(image).not_to_have_attribute("src", first)
    page.get_by_role("radio", name="Approve").check()
    click(page, "Send answer")
    sees(page, "The sticker “Ship it!” is approved")
    desk.indexer.catch_up()
    assert desk.threads.page(ANALYST, ThreadQuery(graph="sticker"), limit=9).total == 1


def test_closing_the_tab_does_not_stop_a_run(desk, url, new_page, tmp_path):
    page = new_page(url)
    panel = launch(page, "gated", thread_id="gated", order=str(tmp_path / "go"))
    expect(panel).to_contain_text("inner: first")
    sees(panel, "Running.")
    page.context.close()
    assert "log" not in desk.history.thread(ANALYST, "gated").values
    (tmp_path / "go").touch()
    eventually(lambda: desk.history.thread(ANALYST, "gated").values.get("log") == ["first", True, "last"])


def test_a_refund_is_followed_to_the_step_that_changed_its_amount(desk, url, new_page):
    add_payment(desk, "P-less")
    pause_id = request_refund(desk, "LESS", "45.00", "P-less")
    desk.indexer.catch_up()
    page = new_page(f"{url}/review?pause={pause_id}")
    click(page, "Approve less…")
    page.get_by_label("Amount in GBP").fill("£30")
    page.get_by_label("Why less").fill("One was fine")
    click(page, "Approve this amount")
    sees(page, "Refunded £30.00")

    follow(sidebar(page), "Threads")
    page.get_by_placeholder("Id or text").fill("less")
    page.keyboard.press("Enter")
    sees(page, "1 thread")
    follow(page, "Open refund-LESS")
    sees(page.locator(".st-key-timeline"), "Approved by reviewer-1: £30.00")
    follow(page, "Open refund approve")
    expect(page.locator(".st-key-changes")).to_contain_text("refund.amount4500→3000")
    expect(page.locator(".st-key-state")).to_contain_text("amount from parent45.00")
    expect(page.locator(".st-key-state")).to_contain_text("refund private")

    follow(page, "Compare with another")
    sees(page, "Now choose the other checkpoint")
    follow(page, "Open refund summarise")
    sees(page, "Compared with step 4 of refund")
    shared = new_page(page.url)
    expect(shared.locator(".st-key-changes")).to_contain_text("refund.statusapproved→succeeded")
    sees(shared.locator(".st-key-state"), "crossed to worker_result.status")
    changes = [json.loads(line) for line in download(shared, "JSON Lines").splitlines()]
    assert {"path": "tries", "change": "added", "before": None, "after": 1} in changes

    follow(shared, "Show the parent graph")
    expect(shared.locator(".st-key-timeline").get_by_role("link")).to_have_count(6)
    expect(new_page(shared.url).locator(".st-key-timeline").get_by_role("link")).to_have_count(6)

    page.goto(f"{url}/insights?graph=refund")
    expect(page.locator(".st-key-card-refunded")).to_contain_text("£30.00 (1)")
    # Its one approval was of a lower amount.
    expect(page.locator(".st-key-card-approval-rate-by-reviewer")).to_contain_text("reviewer-1 (1)0%")
    page.locator(".st-key-card-refunded").get_by_role("button", name="Export").click()
    assert download(page, "CSV").splitlines()[1] == '"GBP",1,30.00'


def test_a_failed_thread_is_explained_and_its_text_stays_text(url, new_page):
    page = new_page(url)
    follow(launch(page, "endless", thread_id=MARKDOWN, order=MARKDOWN), "Its history")
    main = page.get_by_test_id("stMain")
    sees(main, "The graph took 60 steps without finishing")
    expect(main.locator(".pd-heading")).to_have_text(MARKDOWN)
    sees(main.locator(".st-key-timeline"), "run 60")
    main.get_by_role("button", name="Page 1").click()
    follow(main, "Open input")
    expect(main.locator(".st-key-checkpoint")).to_contain_text(f"Inputorder{MARKDOWN}")
    expect(main.locator("img")).to_have_count(0)
    main.get_by_role("button", name="Export").click()
    steps = list(csv.DictReader(io.StringIO(download(page.get_by_test_id("stPopoverBody")))))
    assert [row["step"] for row in steps] == [str(step) for step in range(-1, 61)]

    page.goto(f"{url}/threads?graph=endless")
    sees(main, "1 thread")
    expect(main.locator("img")).to_have_count(0)
    assert download(page, "CSV").splitlines()[1].startswith(f'"\'{MARKDOWN}","failed","endless"')


def test_a_link_that_names_nothing_says_so(desk, url, new_page):
    thread_id = launch_demo(desk, "editorial").id
    page = new_page(f"{url}/thread")
    sees(page, "No thread is chosen")
    for query, words in (
        ("id=absent", "The thread 'absent' is not found, or not yours"),
        (f"id={thread_id}&at=absent&page=-1", "This thread has no checkpoint 'absent'"),
        (f"id={thread_id}&part=absent&page=99999999999999999999", "no checkpoint in that subgraph"),
    ):
        page.goto(f"{url}/thread?{query}")
        sees(page, words)


def test_the_graphs_page_opens_every_subgraph(url, new_page):
    page = new_page(f"{url}/graphs?name=support")
    expect(page.get_by_test_id("stGraphVizChart").locator(".cluster")).to_have_count(6)
    expect(page.locator(".st-key-subgraph-2")).to_contain_text(re.compile("billing.*Privatememory.*per thread"))
