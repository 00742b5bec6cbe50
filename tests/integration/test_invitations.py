"""Sign-in by a link that works once."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.testclient import TestClient

from pausedesk.dashboard import invitation, session
from pausedesk.dashboard.extension import Extension
from pausedesk.dashboard.gate import SESSION_COOKIE, gate
from pausedesk.errors import BadInput, NotAllowed, Refused
from pausedesk.history.audit import Filter
from pausedesk.models.data import now
from pausedesk.models.people import Person
from pausedesk.people import invitations
from pausedesk.rules.access import ROLES
from pausedesk.settings import load_settings
from tests.support.acting import ADMIN, decide, person, waiting
from tests.support.planting import stored

URL, PEOPLE = "https://desk.example", {"Lead": {"roles": ["analyst"], "teams": ["blue"]}}


@pytest.fixture
def desk(make_desk, monkeypatch):
    desk = make_desk(invitations=True, public_url=URL, people=PEOPLE)
    monkeypatch.setattr(session, "process", session._Process(desk, Extension()))
    return desk


def browser(desk):
    app = Starlette(routes=[invitation.ROUTE], middleware=[Middleware(gate, desk.settings)])
    return TestClient(app, base_url=URL, follow_redirects=False)


def sign_in(desk, link):
    (client := browser(desk)).get(link)
    return client, client.post(link)


def person_at(desk, client):
    return desk.sessions.person(desk.sessions.find(client.cookies[SESSION_COOKIE]))


@pytest.mark.both_databases
def test_a_link_outlasts_a_scanner_and_a_double_click_and_signs_in_one_browser(desk, place):
    _, link = desk.invitations.invite(ADMIN, " Reviewer-9 ", ["reviewer"], ["red"])
    scanner = browser(desk)
    assert [scanner.request(method, link).status_code for method in ("POST", "HEAD", "GET")] == [200] * 3
    assert (SESSION_COOKIE in scanner.cookies, "reviewer-9" in scanner.get(link).text) == (False, True)
    assert scanner.post(link, headers={"Origin": "https://other.example"}).status_code == 403

    client, answer = sign_in(desk, link)
    assert (answer.status_code, {"Secure", "HttpOnly"} <= {*answer.headers["set-cookie"].split("; ")}) == (303, True)
    assert (client.post(link).status_code, "Already signed in" in client.get(link).text) == (303, True)
    assert (scanner.post(link).status_code, "works only once" in scanner.get(link).text) == (410, True)
    who = person_at(desk, client)
    assert (who.name, who.roles, who.teams) == ("reviewer-9", {"reviewer"}, {"red"})
    assert decide(desk, waiting(desk, "R1", "45", who=ADMIN, team="red"), who=who).status == "applied"
    assert stored(place, link.rpartition("/")[2]) == {}
    said = [row["summary"] for row in desk.audit.export(ADMIN, Filter())][:2]
    assert said == ["Invited reviewer-9: reviewer, red", "Signed in with their link"]


@pytest.mark.both_databases
def test_of_many_browsers_at_once_one_gets_in(desk):
    secret = desk.invitations.invite(ADMIN, "reviewer-9", ["reviewer"])[1].rpartition("/")[2]

    def accept(number):
        with suppress(Refused):
            return desk.invitations.accept(secret, str(number))

    with ThreadPoolExecutor(8) as threads:
        assert len([*filter(None, threads.map(accept, range(8)))]) == 1


def test_a_link_expires_and_a_new_one_replaces_it_and_keeps_the_roles(desk, monkeypatch):
    _, first = desk.invitations.invite(ADMIN, "lead", ["reviewer"])
    _, second = desk.invitations.invite(ADMIN, "lead")
    assert "a newer one has replaced it" in sign_in(desk, first)[1].text
    with monkeypatch.context() as later:
        later.setattr(invitations, "now", lambda: now() + timedelta(days=3))
        assert "has expired" in sign_in(desk, second)[1].text
    client, _ = sign_in(desk, second)
    assert (person_at(desk, client).roles, person_at(desk, client).teams) == ({"analyst", "reviewer"}, {"blue"})
    monkeypatch.setattr(invitations, "now", lambda: now() + timedelta(minutes=2))
    client.cookies.delete(SESSION_COOKIE)
    assert client.post(second).status_code == 410


def test_removing_someone_ends_their_sessions_link_and_token_in_every_process(desk, make_desk):
    client, _ = sign_in(desk, desk.invitations.invite(ADMIN, "reviewer-9", ["reviewer"])[1])
    _, token = desk.tokens.create(ADMIN, Person(name="reviewer-9", roles=frozenset()))
    other = make_desk(invitations=True, public_url=URL, people=PEOPLE)
    _, link = other.invitations.invite(ADMIN, "reviewer-9")
    with pytest.raises(Refused, match="lock yourself out"):
        other.invitations.remove(person("reviewer-9", "admin"), "reviewer-9")
    other.invitations.remove(ADMIN, "Reviewer-9")
    assert not desk.access.may(person_at(desk, client), "read")
    assert sign_in(desk, link)[1].status_code == 410
    assert desk.live.follow() == ["people"]
    with pytest.raises(NotAllowed):
        desk.tokens.holder(token)


@pytest.mark.parametrize(("name", "roles"), [("x", []), ("x", ["boss"]), ("x", ["application"]), (" ", ["reviewer"])])
def test_a_bad_invitation_is_refused(desk, name, roles):
    with pytest.raises(BadInput):
        desk.invitations.invite(ADMIN, name, roles)
    assert desk.invitations.all(ADMIN) == []


@pytest.mark.parametrize("role", sorted(ROLES - {"admin"}))
def test_only_an_admin_invites_and_removes(desk, role):
    desk.invitations.invite(ADMIN, "reviewer-9", ["reviewer"])
    for act in (desk.invitations.invite, desk.invitations.remove):
        with pytest.raises(NotAllowed):
            act(person("someone", role), "reviewer-9")


def test_it_is_one_way_to_sign_in_and_lets_the_desk_listen_beyond_loopback():
    load_settings(invitations={"link_lasts": "1h"}, host="0.0.0.0").check_address()
    with pytest.raises(BadInput, match="invitations = true"):
        load_settings(invitations="false", host="0.0.0.0").check_address()
    with pytest.raises(BadInput, match="proxy and invitations are two ways"):
        load_settings(invitations=True, proxy={"trusted": ["127.0.0.1"]})


def test_the_commands(place):
    assert "Put invitations = true" in place.run("invite", "reviewer-1", "--role", "reviewer", status=2).stderr
    (place.folder / "pausedesk.toml").write_text("invitations = true")
    made = place.run("invite", "reviewer-1", "--role", "reviewer", "--team", "red")
    assert (urlsplit(made.stdout).path[:12], "set public_url" in made.stderr) == ("/invitation/", True)
    place.run("token", "create", "reviewer-1")
    assert json.loads(place.run("token", "list", "--json").stdout)[0]["teams"] == ["red"]
    place.run("uninvite", "reviewer-1")
    assert "Nobody is invited" in place.run("uninvite", "reviewer-1", status=3).stderr
