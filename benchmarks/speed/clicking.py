"""The workspace in Chromium: how soon a click on Approve shows."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.stores import started, wait_for
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import load_settings
from tests.support.desks import open_desk
from tests.support.paths import ROOT
from tests.support.postgres import free_port

CLICKS = 40
PROGRAMS = Path(sys.executable).parent
QUIET = ("--server.headless=true", "--logger.level=warning")
ONE_BUTTON = """
import streamlit as st

st.session_state.clicks = st.session_state.get("clicks", 0) + 1
st.button("Approve")
st.text(f"Clicks: {st.session_state.clicks}")
"""
# For each selector, the time to the frame after it matches an element with a new text.
_CLICK = """selectors => {
    const start = performance.now();
    const times = selectors.map(selector => new Promise(done => {
        const shown = () => document.querySelector(selector)?.textContent, before = shown();
        new MutationObserver((_, observer) => {
            if (!shown() || shown() === before) return;
            observer.disconnect();
            requestAnimationFrame(() => done(performance.now() - start));
        }).observe(document.body, {subtree: true, childList: true, characterData: true, attributes: true});
    }));
    document.querySelector(".pd-bar .pd-primary, .stMain .stButton button").click();
    return Promise.all(times);
}"""
_NEXT, _RECORDED = ".pd-request h2", ".pd-outcome:last-child[data-pending=true]"


def approving(lab: Lab) -> Iterator[Result]:
    script, port = lab.folder / "one_button.py", free_port()
    script.write_text(ONE_BUTTON)
    with (
        _desk(lab.folder / "clicked") as (_, url),
        # From the project's folder, so with the same settings of .streamlit/config.toml.
        started([str(PROGRAMS / "streamlit"), "run", str(script), f"--server.port={port}", *QUIET]),
        chromium() as browser,
    ):
        wait_for(f"http://127.0.0.1:{port}/_stcore/health")
        ours, theirs = _open(browser, url, _NEXT), _open(browser, f"http://127.0.0.1:{port}", ".stText")
        later: list[float] = []
        rivals = {
            "next": partial(_click, ours, [_NEXT, _RECORDED], later),
            "recorded": later.pop,
            "one button": partial(_click, theirs, [".stText"], later),
        }
        times = in_turns(rivals, CLICKS)
    against = times["one button"]
    yield Result("Approve to the next request drawn, against a one-button page", times["next"], against, at_most=1.25)
    yield Result("Approve to the confirmed record, against a one-button page", times["recorded"], against, at_most=3)


@contextmanager
def _desk(home: Path) -> Iterator[tuple[int, str]]:
    with open_desk(load_settings(home=home)) as desk:
        for _ in range(CLICKS + 21):
            desk.refunds.samples.scenario(OPERATOR, "One approver")
        desk.applier.apply_all()
        desk.indexer.catch_up()
    port = free_port()
    with started([str(PROGRAMS / "pausedesk"), "serve", "--home", str(home), "--port", str(port)]) as server:
        wait_for(f"http://127.0.0.1:{port}/_stcore/health")
        yield server.pid, f"http://127.0.0.1:{port}"


@contextmanager
def chromium() -> Iterator[Browser]:
    path = os.environ.get("CHROMIUM") or shutil.which(ROOT / ".tools/chromium") or shutil.which("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def _open(browser: Browser, url: str, ready: str) -> Page:
    page = browser.new_page(viewport={"width": 1440, "height": 1000})
    page.goto(url)
    page.wait_for_selector(ready)
    return page


def load(browser: Browser, url: str) -> float:
    with browser.new_page(viewport={"width": 1440, "height": 1000}) as page:
        return timed(lambda: (page.goto(url), page.wait_for_selector(_NEXT)))


def _click(page: Page, watched: list[str], later: list[float]) -> float:
    """The time for the first selector. Those for the others are added to `later`."""
    page.wait_for_timeout(1400)
    first, *others = page.evaluate(_CLICK, watched)
    later += others
    return float(first)


def load_of(pid: int, span: float, meanwhile: Callable[[], object]) -> float:
    """The percentage of a core that the process takes."""

    def seconds() -> float:
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    before, start = seconds(), time.monotonic()
    while time.monotonic() < start + span:
        meanwhile()
    return 100 * (seconds() - before) / (time.monotonic() - start)
