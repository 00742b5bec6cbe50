"""Every button and download of every page, used after its person's access has changed under the open page.

The controls are found on the pages. The test fails if the dashboard's source has one that no scene below shows.
"""

import ast
import inspect
import re
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import streamlit as st
from starlette.applications import Starlette
from starlette.testclient import TestClient
from streamlit.testing.v1 import AppTest

from pausedesk.dashboard import browser, downloads, session
from pausedesk.dashboard.gate import SESSION_COOKIE
from pausedesk.dashboard.refunds import reconciling
from pausedesk.dashboard.refunds.extension import RefundExtension
from pausedesk.graphs.attached import Attached
from pausedesk.models.data import now
from pausedesk.refunds.files.layouts import Layout
from pausedesk.refunds.samples import Samples
from pausedesk.rules.access import Access
from pausedesk.store.desk.suspensions import Suspensions
from pausedesk.store.desk.tables import sessions
from pausedesk.store.refunds.tables import sandbox_payouts
from tests.support.acting import ADMIN, DEVELOPER, REJECT, decide, pauses, waiting
from tests.support.calling import OIDC
from tests.support.paths import ROOT
from tests.support.records import records
from tests.support.shapes import ORDER, asks, chain

NAME = "admin-1@desk.example"
POLICY = {"rules": [{"name": "small", "tool": "transfer", "automatic": True}]}
PEOPLE = {NAME: {"roles": ["admin"]}, "blue@desk.example": {"roles": ["analyst"], "teams": ["blue"]}}
# Streamlit's own links and files pass none of the desk's checks.
BANNED = {"download_button", "image", "audio", "video", "pdf", "cache_data", "cache_resource"}


class Forwarding:
    """A desk whose settings can change while its pages are open."""

    def __getattr__(self, name):
        return getattr(self.current, name)


def calls_in_the_source():
    for path in (ROOT / "dashboard").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                yield node.value.id, node.attr, (path.resolve(), node.lineno)


def sign_in(desk, name):
    return desk.sessions.begin({"iss": "https://login.example", "sub": name, "email": name, "email_verified": True}, "")


class Tab:
    def __init__(self, desk, monkeypatch):
        self.desk, self.cookie = Forwarding(), sign_in(desk, NAME)
        self.desk.current, self.mounted, self.checks, self.drawn_at = desk, {}, [], set()
        monkeypatch.setattr(session, "process", session._Process(self.desk, RefundExtension()))
        monkeypatch.setattr(reconciling, "_results", {})
        monkeypatch.setattr(
            st,
            "context",
            SimpleNamespace(
                cookies={SESSION_COOKIE: self.cookie}, headers={}, url=None, timezone="UTC", timezone_offset=0
            ),
        )
        monkeypatch.setattr(browser, "mount", lambda module, data, *, key, **_: self.mounted.update({key: data}))
        for name in ("button", "form_submit_button"):
            monkeypatch.setattr(st, name, self._noting(getattr(st, name)))
        # A desk that has payments would not offer the sample data.
        monkeypatch.setattr(Samples, "are_wanted", Samples.available)
        may = Access.may
        monkeypatch.setattr(Access, "may", lambda *given: self.checks.append(given[:2]) or may(*given))
        self.app = None

    def _noting(self, draw):
        def noted(*arguments, **options):
            frame = inspect.currentframe()
            while frame := frame.f_back:
                self.drawn_at.add((frame.f_code.co_filename, frame.f_lineno))
            return draw(*arguments, **options)

        return noted

    def open(self, page, query, prepare):
        self.app = AppTest.from_string("from pausedesk.dashboard import shell; shell.main()", default_timeout=120)
        self.run()
        self.app._page_hash = self.app.session_state["pages"][page]._script_hash
        self.app.query_params = dict(query)
        self.run()
        for step in prepare:
            step(self.app)
            self.run()

    def run(self, clicked=None):
        self.mounted.clear()
        self.checks.clear()
        (clicked or self.app).run()
        assert not self.app.exception, self.app.exception[0].stack_trace

    @property
    def links(self):
        return [path for key, path in self.mounted.items() if key.startswith("hidden-download")]


def press(label):
    return lambda app: next(button for button in app.button if button.label == label).click()


def kind(name):
    return lambda app: app.session_state.__setitem__("import-kind", name)


def set_currency(app):
    next(box for box in app.text_input if box.label == "Currency").set_value("GBP")


def unfold(title):
    return lambda app: app.session_state.__setitem__(f"section-{title}", True)


def scenes(desk):
    """Pages, each with its query and the steps that bring out its controls."""
    paid, rejected, pause = (waiting(desk, name, "45.00", team="red", who=ADMIN) for name in ("paid", "no", "open"))
    voter = desk.settings.person(NAME)
    decide(desk, paid, who=voter), decide(desk, rejected, REJECT, voter)
    desk.applier.apply(desk.launcher.launch(DEVELOPER, "asks", ORDER, thread_id="asks").thread_id)
    waiting(desk, "too-much", "9000.00", team="red", who=ADMIN)
    Suspensions(records(desk).database, desk.store_name).add("small", "generated")
    records(desk).database.change(sandbox_payouts.delete())
    records(desk).audit.append("developer", "generated", {"texts": ["generated " * 2000] * 40})
    desk.indexer.catch_up()
    lenient = "[[policy.tiers.GBP]]\nup_to = 1000\napprovers = 0"
    file = ("payments.csv", b"payment_id,amount,currency\nP8,1.00,GBP\nP9,much,GBP", "text/csv")
    return [
        ("inbox", {"pause": pause}, []),
        *(("graphs", {}, [unfold(title)]) for title in ("Launch a graph", "Try a scenario", "New refund")),
        ("refunds", {}, [press("Reconcile")]),
        ("receipt", {"request": "too-much"}, []),
        ("import", {}, [lambda app: app.file_uploader[0].set_value(file)]),
        ("import", {}, [lambda app: app.file_uploader[0].set_value(file), set_currency]),
        ("import", {}, [lambda app: app.file_uploader[0].set_value(file), *map(kind, ("Refund requests", "Payments"))]),
        ("import", {}, [lambda app: desk.refunds.layouts.save(ADMIN, "Generated", Layout())]),
        ("threads", {}, []),
        ("thread", {"id": "asks", "at": pauses(desk, "asks")[0].checkpoint_id}, []),
        ("insights", {}, []),
        ("policy", {}, [lambda app: (app.text_area[0].set_value(lenient), press("Replay")(app))]),
        ("audit", {"actor": "developer"}, [press("Details")]),
        ("erasure", {}, []),
        ("erasure", {}, [lambda app: (app.text_input[0].set_value("customer-paid"), press("Count what goes…")(app))]),
        ("sessions", {}, []),
        ("sessions", {}, [press("End…")]),
    ]


@pytest.fixture
def desks(make_desk):
    graphs = [Attached(name="asks", graph=chain(ask=asks("ok?")).compile(), rerun=True)]
    return lambda **changes: make_desk(
        graphs, **{"demos": True, "oidc": OIDC, "policy": POLICY, "people": PEOPLE} | changes
    )


@pytest.fixture
def tab(desks, monkeypatch):
    return Tab(desks(), monkeypatch)


def let_sessions_last(desk, hours):
    records(desk).database.change(sessions.update().values(expires_at=now() + timedelta(hours=hours)))


def buttons(tab, all_scenes):
    """Each button that can be clicked, once, on a page that has just been drawn."""
    seen = {"Sign out"}
    for scene in all_scenes:
        tab.open(*scene)
        for at, label in [(at, button.label) for at, button in enumerate(tab.app.button) if not button.disabled]:
            if (name := re.sub(r"^details-\d+$", "details", tab.app.button[at].key or label)) not in seen:
                seen.add(name)
                yield name, tab.app.button[at]
                tab.open(*scene)


@pytest.mark.parametrize("change", ["signed out", "no role", "another team"])
def test_every_button_acts_as_its_person_is_at_the_click(tab, desks, change):
    before = tab.desk.current
    after = desks(
        people={
            "signed out": PEOPLE,
            "no role": {},
            "another team": {NAME: {"roles": ["reviewer"], "teams": ["blue"]}},
        }[change]
    )

    def check(name, clicked=None):
        tab.desk.current = after
        let_sessions_last(after, -1 if change == "signed out" else 1)
        tab.run(clicked)
        assert set(tab.checks) <= {(after.access, after.sessions.person(after.sessions.find(tab.cookie)))}, name
        assert tab.links == [], name
        tab.desk.current = before
        let_sessions_last(before, 1)

    inbox, *others = scenes(before)
    for name, button in buttons(tab, others):
        if change != "another team" or not name.startswith("download-"):
            check(name, button.click())

    tab.open(*inbox)
    page = tab.mounted["workspace"]["page"]
    pause, _ = page["open"]
    html = "".join([*page["regions"].values(), page["requests"][pause]["html"]])
    commands = {re.search(r'value="(.*?)"', tag)[1] for tag in re.findall(r'<button[^>]* name="do"[^>]*>', html)}
    assert {"approve", "reject", "claim", "comment", "plan approve"} <= commands
    for command in commands:
        fields = {"reason": "generated", "comment": "generated"}
        sent = {"key": command, "do": command, "pause": pause, "selected": [pause], "fields": fields}
        tab.app.session_state["ask"] = {
            "query": "",
            "to_do": [sent | {key: page[key] for key in ("person", "sign_in")}],
        }
        check(command)
        # With access restored, nothing is left to be carried out.
        tab.run()
        assert tab.mounted["workspace"]["results"] == {}
    assert records(before).decisions.of_thread("refund-open") == []

    shown = {(Path(file).resolve(), line) for file, line in tab.drawn_at}
    wanted = {
        place
        for owner, name, place in calls_in_the_source()
        if owner in ("st", "downloads") and "button" in name and place[0].name not in ("identity.py", "people_page.py")
    }
    assert wanted - shown == set()


def test_so_does_the_button_that_invites_which_needs_another_way_to_sign_in(desks, monkeypatch):
    tab = Tab(desks(), monkeypatch)
    tab.desk.current = desk = desks(oidc=None, invitations=True)
    for name, hours in (("reviewer-1", 1), ("reviewer-2", -1)):
        tab.open("people", {}, [])
        tab.app.text_input[0].set_value(name)
        tab.app.multiselect[0].set_value(["reviewer"])
        let_sessions_last(desk, hours)
        tab.run(press("Make a link")(tab.app))
    assert [each.person for each in desk.invitations.all(ADMIN)] == ["reviewer-1"]


def test_every_download_opens_only_for_its_own_session_while_that_sees_the_same(tab, desks):
    before = tab.desk.current
    client = TestClient(Starlette(routes=[downloads.ROUTE]))
    strangers = ["", *(sign_in(before, name) for name in (NAME, "blue@desk.example", "visitor@desk.example"))]
    changed = [desks(people={}), desks(people={NAME: PEOPLE["blue@desk.example"]}), desks(mask=["reason"])]

    def opens(link, cookie=tab.cookie, desk=before):
        tab.desk.current = desk
        status = client.get(link, headers={"Cookie": f"{SESSION_COOKIE}={cookie}"}).status_code
        tab.desk.current = before
        return {200: True, 403: False}[status]

    links = {}
    for name, button in buttons(tab, scenes(before)):
        if name.startswith("download-"):
            tab.run(button.click())
            [link] = tab.links
            assert opens(link), name
            assert not any(opens(link, cookie) for cookie in strangers), name
            assert not any(opens(link, desk=desk) for desk in changed), name
            let_sessions_last(before, -1)
            assert not opens(link), name
            let_sessions_last(before, 1)
            links[name] = link
    assert {"download-receipt", "download-audit-csv", "download-differences-jsonl"} <= links.keys()


def test_no_page_gives_streamlit_anything_to_keep_or_to_serve():
    assert [place for owner, name, place in calls_in_the_source() if owner == "st" and name in BANNED] == []
