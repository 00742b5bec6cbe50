"""Signing in, in Chromium, through a local OpenID provider and through a proxy's headers."""

import json
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import httpx
import pytest
from playwright.sync_api import expect

from pausedesk.store.desk.audit import AuditQuery
from pausedesk.store.desk.suspensions import Suspensions
from tests.support.acting import ADMIN, add_payment, decide, payouts, request_refund
from tests.support.browsing import Line, button, click, double_click, sees, sidebar, stop_refreshing
from tests.support.calling import OIDC
from tests.support.places import eventually
from tests.support.postgres import free_port
from tests.support.records import records
from tests.support.signing import LISTING_PROMPTS, NO_USERINFO, THIN_ID_TOKEN, adjustable_clock, openid_provider

GROUPS = {"refunds": {"roles": ["reviewer"]}, "emea": {"teams": ["emea"]}, "finance": {"roles": ["analyst"]}}
PEOPLE = {"reviewer-1": ["refunds", "emea"], "reviewer-2": ["refunds"], "analyst": ["finance", "emea"], "visitor": []}
APPROVE = "Approve £45.00"
# Stops the page's own look at the sign-in, every ten seconds, from taking the buttons away first.
NO_TIMERS = "{ const set = window.setInterval; window.setInterval = (f, ms) => ms === 10000 ? 0 : set(f, ms) }"


@pytest.fixture(scope="module")
def issuer():
    with openid_provider(PEOPLE) as url:
        yield url


@pytest.fixture
def deep_link(desk):
    add_payment(desk)
    return f"/review?pause={request_refund(desk, who=ADMIN, team='emea')}"


@contextmanager
def serving(place, port=None, **settings):
    port = port or free_port()
    env = {f"PAUSEDESK_{name.upper()}": json.dumps(table) for name, table in (settings | {"groups": GROUPS}).items()}
    with place.serve(port=port, env=env | {"PAUSEDESK_PUBLIC_URL": f"http://127.0.0.1:{port}"}) as url:
        yield url


def sign_in(page, name):
    # The provider's page links a style sheet on another site.
    page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
    page.add_init_script(NO_TIMERS)
    click(page, "Sign in")
    page.get_by_role("button", name=name, exact=True).first.click()
    return page


def test_signing_in_lands_on_the_deep_link_with_the_roles_and_teams_of_ones_groups(
    place, desk, issuer, deep_link, new_page
):
    with serving(place, oidc=OIDC | {"issuer": issuer}) as url:
        for name, said in (
            ("visitor", "names no group"),
            ("reviewer-2", "not found, or not yours"),
            ("analyst", "Read-only"),
        ):
            page = sign_in(new_page(url + deep_link), name)
            sees(page, said)
            expect(page.get_by_role("button", name=APPROVE)).to_have_count(0)
            assert ("£45.00" in page.content()) == (name == "analyst")
            if name == "analyst":
                sees(page, "It needs someone in the team emea with the role admin or reviewer, other than admin.")
                expect(page.get_by_role("button", name="Act as")).to_have_count(0)
            page.close()

        page = new_page(url + deep_link)
        sees(page, "Sign in to continue")
        assert "£45.00" not in page.content()
        sees(sidebar(sign_in(page, "reviewer-1")), "reviewer-1@desk.example")
        assert page.url.partition("&at=")[0] == url + deep_link
        page.get_by_role("button", name=APPROVE).click()
        eventually(lambda: payouts(desk))
        assert records(desk).ledger.refund("R1").decided_by == ["reviewer-1@desk.example"]

        sidebar(page).get_by_role("button", name="Sign out").click()
        page.wait_for_url(f"{issuer}/**")
        page.goto(url + deep_link)
        sees(page, "Sign in to continue")


def test_an_expired_session_cannot_decide_on_a_page_that_is_still_open(place, desk, issuer, deep_link, new_page):
    make_it_tomorrow = adjustable_clock(place)
    with serving(place, oidc=OIDC | {"issuer": issuer}) as url:
        page = sign_in(new_page(url + deep_link), "reviewer-1")
        expect(approve := page.get_by_role("button", name=APPROVE)).to_be_enabled()
        expect(page.get_by_role("button", name="Claim")).to_be_visible()
        make_it_tomorrow()
        approve.click()
        sees(page, "Your sign-in has expired")
        # The browser still has its cookie.
        page.reload()
        sees(page, "Your sign-in has expired")
    [entry] = records(desk).audit.entries(AuditQuery(actor="reviewer-1@desk.example"), None)
    assert (entry.action, entry.detail["tried"], "expired" in entry.detail["because"]) == ("refused", "approve", True)
    assert records(desk).decisions.of_thread("refund-R1") == []


@pytest.mark.parametrize("trusted", [True, False])
def test_a_proxys_headers_count_only_from_its_address(place, desk, deep_link, new_page, trusted):
    proxy = {"trusted": ["127.0.0.1" if trusted else "127.0.0.2"], "groups_header": "X-Forwarded-Groups"}
    headers = {"X-Forwarded-Email": "Reviewer-1", "X-Forwarded-Groups": "refunds, emea", "X-Forwarded-For": "127.0.0.2"}
    with serving(place, proxy=proxy) as url:
        page = new_page(url + deep_link, extra_http_headers=headers)
        if trusted:
            page.get_by_role("button", name=APPROVE).click()
            eventually(lambda: payouts(desk))
            page = new_page(url + deep_link)
        sees(page, "did not come through the sign-in proxy")
    assert records(desk).ledger.refund("R1").decided_by == ["reviewer-1"] * trusted


def test_signing_out_ends_every_tab_cookie_and_export_link_on_every_dashboard(place, desk, issuer, deep_link, new_page):
    with serving(place, oidc=OIDC | {"issuer": issuer}) as url, serving(place, oidc=OIDC | {"issuer": issuer}) as other:
        first = sign_in(new_page(url + "/audit"), "reviewer-1")
        with first.expect_download() as export:
            first.get_by_role("button", name="CSV").click()
        saved = first.context.cookies()
        cookies = {cookie["name"]: cookie["value"] for cookie in saved}
        assert [httpx.get(export.value.url, cookies=given).status_code for given in (cookies, {})] == [200, 403]
        (second := first.context.new_page()).add_init_script(NO_TIMERS)
        second.goto(other + deep_link)
        expect(approve := second.get_by_role("button", name=APPROVE)).to_be_enabled()
        expect(second.get_by_role("button", name="Claim")).to_be_visible()

        sidebar(first).get_by_role("button", name="Sign out").click()
        first.wait_for_url(f"{issuer}/**")
        approve.click()
        sees(second, "or was ended")
        first.context.add_cookies(saved)
        first.goto(url + deep_link)
        sees(first, "or was ended")
        assert httpx.get(export.value.url, cookies=cookies).status_code == 403
    assert records(desk).decisions.of_thread("refund-R1") == []


def test_two_links_each_return_to_their_own_page_even_from_localhost(place, issuer, deep_link, new_page):
    with serving(place, oidc=OIDC | {"issuer": issuer}) as url:
        first = new_page(url.replace("127.0.0.1", "localhost") + deep_link)
        first.context.route(lambda url: not url.startswith("http://"), lambda route: route.abort())
        sees(first, f"own address is {url}")
        (second := first.context.new_page()).goto(url + "/threads?search=R1")
        for page in (first, second):
            click(page, "Sign in")
            page.wait_for_url(f"{issuer}/**")
        for page, link in ((first, deep_link), (second, "/threads?search=R1")):
            page.get_by_role("button", name="reviewer-1", exact=True).first.click()
            sees(sidebar(page), "reviewer-1@desk.example")
            assert page.url.partition("&at=")[0] == url + link


def test_an_admin_ends_anyones_session_on_the_page(place, desk, issuer, new_page):
    people = {"analyst@desk.example": {"roles": ["admin"]}}
    with serving(place, oidc=OIDC | {"issuer": issuer}, people=people) as url:
        reviewer = sign_in(new_page(url + "/sessions"), "reviewer-1")
        sees(reviewer, "may not administer")
        admin = sign_in(new_page(url + "/sessions?person-named=reviewer"), "analyst")
        dialog = admin.get_by_role("dialog")
        for label in ("End", "Untie"):
            # The second click of a double click lands on the dialog's backdrop, if the dialog is quick.
            click(admin, f"{label}…")
            sees(dialog, "reviewer-1@desk.example")
            admin.mouse.down(click_count=2)
            admin.mouse.up(click_count=2)
            admin.wait_for_timeout(500)
            assert dialog.count() == 1
            click(dialog, "Cancel")
            expect(dialog).to_have_count(0)
        assert len(desk.sessions.open(ADMIN)) == len(desk.sessions.accounts(ADMIN)) == 2
        click(admin, "End…")
        sees(dialog, "reviewer-1@desk.example")
        double_click(button(dialog, "End"))
        expect(button(admin, "End…")).to_have_count(0)
        assert [each.person for each in desk.sessions.open(ADMIN)] == ["analyst@desk.example"]
        reviewer.reload()
        sees(reviewer, "or was ended")


def attempt(url, answer, page="/audit"):
    """Sign in without a browser, and give the desk's last response."""
    with httpx.Client() as client:
        begun = client.get(f"{url}/auth/login", params={"next": page})
        if not begun.is_redirect:
            return begun
        return client.get(client.post(begun.headers["location"], data=answer).headers["location"])


def test_each_failure_gets_its_cause_and_a_way_on(place, issuer):
    def says(response, cause, page="%2Faudit"):
        assert (cause in response.text, f'href="/auth/login?next={page}' in response.text) == (True, True), (
            response.text
        )

    with openid_provider(PEOPLE, registers=True) as strict:
        client = httpx.post(
            f"{strict}/oauth2/clients",
            json={"redirect_uris": [f"http://127.0.0.1:{(port := free_port())}/oauth2callback"]},
        )
        with serving(place, port, oidc=OIDC | {"issuer": strict, "client_id": client.json()["client_id"]}) as url:
            says(attempt(url, {"sub": "reviewer-1"}), "check oidc.client_id and oidc.client_secret")
            says(attempt(url, {"action": "deny"}), "access_denied", "%2F")
            says(httpx.get(f"{url}/oauth2callback?code=1&state=2"), "its cookie was blocked", "%2F")
    with serving(place, oidc=OIDC) as url:
        says(attempt(url, {}), "is down")


def test_a_sign_in_never_leads_to_another_site(place, issuer):
    with serving(place, oidc=OIDC | {"issuer": issuer}) as url:
        for page in ("//desk.example", "/\\desk.example", "https://desk.example", "/\t/desk.example", "/auth/logout"):
            assert attempt(url, {"sub": "reviewer-1"}, page).headers["location"] == "/"


def test_what_the_id_token_leaves_out_is_read_from_the_userinfo_endpoint(place):
    with openid_provider(PEOPLE, change=THIN_ID_TOKEN) as thin, serving(place, oidc=OIDC | {"issuer": thin}) as url:
        assert attempt(url, {"sub": "reviewer-1"}).headers["location"] == "/audit"
    assert [session["groups"] for session in place.json("session", "list")] == [["refunds", "emea"]]


@pytest.mark.parametrize(
    ("change", "status"), [(NO_USERINFO, 303), (NO_USERINFO + THIN_ID_TOKEN, 403)], ids=["whole", "thin"]
)
def test_without_the_userinfo_endpoint_the_id_token_alone_counts(place, change, status):
    with openid_provider(PEOPLE, change=change) as broken, serving(place, oidc=OIDC | {"issuer": broken}) as url:
        response = attempt(url, {"sub": "visitor"})
    assert (response.status_code, "anew=1" in response.text) == (status, status == 403)


@pytest.mark.parametrize("listed", [None, ["login"], ["login", "select_account"]])
def test_no_prompt_is_sent_that_the_provider_does_not_list(place, listed):
    change = LISTING_PROMPTS % listed if listed else ""
    with openid_provider(PEOPLE, change=change) as issuer, serving(place, oidc=OIDC | {"issuer": issuer}) as url:
        sent = [httpx.URL(httpx.get(f"{url}/auth/login{more}").headers["location"]).params for more in ("", "?anew=1")]
    expected = [("select_account", None)] * 2 if "select_account" in (listed or ()) else [(None, None), (None, "0")]
    assert [(each.get("prompt"), each.get("max_age")) for each in sent] == expected


def end_sessions(place):
    place.run("session", "end", "reviewer-1@desk.example")


@pytest.mark.parametrize("arrives", [True, False])
def test_an_approve_of_an_ended_session_is_not_carried_out_at_the_next_sign_in(
    place, desk, issuer, deep_link, new_page, arrives
):
    with serving(place, oidc=OIDC | {"issuer": issuer}) as url:
        sees(sidebar(page := sign_in(new_page(url + deep_link), "reviewer-1")), "reviewer-1@desk.example")
        line = Line(page)
        stop_refreshing(page)
        page.reload()
        expect(approve := page.get_by_role("button", name=APPROVE)).to_be_enabled()
        end_sessions(place)
        with nullcontext() if arrives else line.losing("asks"):
            approve.click()
            sees(page, "or was ended" if arrives else "Not confirmed yet")
            if arrives:
                page.wait_for_function("sessionStorage['pausedesk commands'] === '[]'")
            page.goto(f"{url}/auth/login?next={deep_link}")
        page.get_by_role("button", name="reviewer-1", exact=True).first.click()
        if not arrives:
            sees(page, "under an earlier sign-in")
        # Commands are carried out in order, so a repeat would come before this one.
        page.get_by_role("button", name="Claim").click()
        expect(page.get_by_role("button", name="Release")).to_be_visible()
        assert records(desk).decisions.of_thread("refund-R1") == []
        approve.click()
        sees(page, "Approved")
        eventually(lambda: payouts(desk))


def test_lift_does_nothing_after_the_session_has_ended(place, desk, issuer, new_page):
    (suspensions := Suspensions(records(desk).database, desk.store_name)).add("small", "generated")
    policy = {"rules": [{"name": "small", "tool": "transfer", "automatic": True}]}
    people = {"reviewer-1@desk.example": {"roles": ["admin"]}}
    with serving(place, oidc=OIDC | {"issuer": issuer}, people=people, policy=policy) as url:
        page = sign_in(new_page(url + "/policy"), "reviewer-1")
        expect(lift := page.get_by_role("button", name="Lift").first).to_be_enabled()
        end_sessions(place)
        lift.click()
        sees(page, "or was ended")
    assert list(suspensions.all()) == ["small"]


def test_the_dialog_of_an_audit_entry_gives_no_file_after_the_session_has_ended(place, desk, issuer, new_page):
    records(desk).audit.append("developer", "generated", {"texts": ["generated " * 2000] * 40})
    with serving(place, oidc=OIDC | {"issuer": issuer}) as url:
        page = sign_in(new_page(url + "/audit"), "reviewer-1")
        click(page, "Details")
        with page.expect_download() as whole:
            page.get_by_role("button", name="Download all").click()
        assert (whole.value.suggested_filename, len(json.loads(whole.value.path().read_text())["texts"])) == (
            "value.json",
            40,
        )
        end_sessions(place)
        page.get_by_role("button", name="Download all").click()
        sees(page, "or was ended")
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_behind_a_proxy_a_receipts_link_opens_only_for_its_own_person(place, desk, deep_link, new_page):
    decide(desk, deep_link.partition("=")[2], who=replace(ADMIN, name="admin-2"))

    def visitor(name, groups):
        return {"X-Forwarded-Email": name, "X-Forwarded-Groups": groups}

    own = visitor("reviewer-1", "refunds, emea")
    others = [visitor("reviewer-1", "refunds"), visitor("reviewer-2", "refunds"), visitor("visitor", "emea"), {}]
    with serving(place, proxy={"trusted": ["127.0.0.1"], "groups_header": "X-Forwarded-Groups"}) as url:
        page = new_page(f"{url}/receipt?request=R1", extra_http_headers=own)
        with page.expect_download() as receipt:
            page.get_by_role("button", name="Download receipt").click()
        # Playwright adds no headers to a download, as a proxy would.
        mine, *theirs = (httpx.get(receipt.value.url, headers=given) for given in (own, *others))
    assert ("£45.00" in mine.text, mine.headers["content-disposition"].endswith("receipt-R1.html")) == (True, True)
    assert [response.status_code for response in theirs] == [403] * 4


@pytest.mark.parametrize("change", ["signed out", "left the group"])
def test_an_open_tab_follows_its_sign_in_at_the_proxy(place, deep_link, new_page, change):
    headers = {"X-Forwarded-Email": "reviewer-1", "X-Forwarded-Groups": "refunds, emea"}
    with serving(place, proxy={"trusted": ["127.0.0.1"], "groups_header": "X-Forwarded-Groups"}) as url:
        page = new_page(url + deep_link, extra_http_headers=headers)
        page.wait_for_event("response", lambda response: response.url.endswith("/visitor"))
        expect(page.get_by_role("button", name=APPROVE)).to_be_enabled()
        if change == "signed out":
            page.route("**/*", lambda route: route.fulfill(status=401, content_type="text/html", body="The proxy"))
        else:
            page.context.set_extra_http_headers(headers | {"X-Forwarded-Groups": "emea"})
        sees(page, "The proxy" if change == "signed out" else "has no role here")
