import json
from dataclasses import replace
from datetime import timedelta

import pytest

from pausedesk.connections.feed import Feed
from pausedesk.errors import BadInput, NotFound
from pausedesk.models.data import now
from pausedesk.store.desk.audit import AuditQuery
from pausedesk.store.desk.sessions import SessionRows, SignInAccount
from pausedesk.store.desk.tables import tokens
from tests.support.acting import ADMIN, REVIEWER_1, add_payment, person, request_refund
from tests.support.calling import OIDC, Api, as_person, refusal
from tests.support.records import records
from tests.support.released import facts_of, restore


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_token_acts_as_its_person_until_it_is_revoked(make_desk):
    api = Api(desk := make_desk(oidc=OIDC))
    add_payment(desk)
    token, secret = desk.tokens.create(ADMIN, REVIEWER_1)
    headers = bearer(secret) | as_person("someone-else")
    tally = api.post(f"/pauses/{request_refund(desk)}/votes", {"action": "approve"}, headers).json()
    assert tally["decision"]["decided_by"] == ["reviewer-1"]
    desk.tokens.revoke(ADMIN, token.id)
    assert refusal(api.get("/pauses", headers)) == (401, "unauthenticated")
    with pytest.raises(NotFound):
        desk.tokens.revoke(ADMIN, token.id)

    entries = list(records(desk).audit.entries(AuditQuery(), None))
    assert {"token created", "token revoked"} <= {entry.action for entry in entries}
    with records(desk).database.read() as connection:
        assert secret[-20:] not in repr([connection.execute(tokens.select()).all(), entries])


@pytest.mark.both_databases
def test_with_sign_in_nothing_but_an_active_token_gets_in(make_desk):
    api = Api(make_desk(proxy={"trusted": ["127.0.0.1"]}))
    secret = api.desk.tokens.create(ADMIN, ADMIN)[1]
    expired = api.bearer(replace(ADMIN, expires_at=now() - timedelta(seconds=1)))
    ways = [{}, as_person("admin"), {"X-Forwarded-Email": "admin"}, bearer(secret[:-1]), {"Authorization": secret}]
    for headers in [*ways, expired]:
        for path in ("/api/v1/pauses", "/api/v1/openapi.json", "/api/v1/nothing", "/metrics"):
            response = api.client.get(path, headers=headers)
            assert (*refusal(response), response.headers["www-authenticate"]) == (401, "unauthenticated", "Bearer")
    assert api.get("/pauses", bearer(secret)).status_code == 200


def test_without_sign_in_a_bad_token_is_still_refused(desk):
    assert refusal(Api(desk).get("/pauses", bearer("wrong"))) == (401, "unauthenticated")


def test_a_token_needs_known_roles(desk):
    for holder in (person("bot", "reveiwer"), replace(ADMIN, roles=frozenset()), person("bot", teams=[""])):
        with pytest.raises(BadInput):
            desk.tokens.create(ADMIN, holder)
    assert desk.tokens.all(ADMIN) == []


def test_the_commands_create_list_and_revoke(sqlite_place):
    (sqlite_place.folder / "pausedesk.toml").write_text('[people.bot]\nroles = ["admin"]\nteams = ["red"]')
    secret = sqlite_place.run("token", "create", "Bot", "--role", "analyst", "--days", 2).stdout.strip()
    token_id = secret.split("_")[1]
    assert f"{token_id}  bot" in sqlite_place.run("token", "list").stdout
    sqlite_place.run("token", "revoke", token_id)
    [token] = sqlite_place.json("token", "list")
    assert (token["id"], token["roles"], token["teams"], token["status"]) == (token_id, ["analyst"], ["red"], "revoked")


def held(desk, secret):
    """The token's roles and teams, or None if the API turns it away."""
    if (response := Api(desk).get("/pauses", bearer(secret))).is_error:
        assert (refusal(response), "[people]" in response.text) == ((403, "not_allowed"), True)
        return None
    holder, [listed] = desk.tokens.holder(secret), desk.tokens.all(ADMIN)
    assert ({*listed.roles}, {*listed.teams}) == (holder.roles, holder.teams)
    return " ".join([*listed.roles, *listed.teams])


RED = {"Bot": {"roles": ["reviewer"], "teams": ["red"]}}
BLUE = {"bot": {"roles": ["analyst"], "teams": ["blue"]}}


@pytest.mark.parametrize(
    ("people", "options", "when_red", "when_blue", "when_removed"),
    [
        (RED, "", "reviewer red", "analyst blue", None),
        (RED, "--role developer", "developer red", "developer blue", None),
        (RED, "--team green", "reviewer green", "analyst green", None),
        ({}, "--role developer --team green", "developer green", "developer green", "developer green"),
    ],
)
def test_a_token_follows_the_settings(place, make_desk, people, options, when_red, when_blue, when_removed):
    made = place.run("token", "create", "bot", *options.split(), env={"PAUSEDESK_PEOPLE": json.dumps(people)})
    found = [held(make_desk(oidc=OIDC, people=later), made.stdout.strip()) for later in (RED, BLUE, {})]
    assert found == [when_red, when_blue, when_removed]


@pytest.mark.both_databases
@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_with_sign_in_a_token_of_the_last_release_keeps_only_what_the_settings_give_too(place, make_desk):
    restore(place, "released_desk")
    secret, more = (
        facts_of("released_desk")["token"],
        {"reviewer-2": {"roles": ["reviewer", "admin"], "teams": ["red"]}},
    )
    assert held(make_desk(), secret) == "developer reviewer"
    assert held(make_desk(oidc=OIDC, people=more), secret) == "reviewer"
    assert held(make_desk(oidc=OIDC, people={}), secret) is None


@pytest.mark.both_databases
@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize("has_signed_in", [False, True])
def test_a_token_of_the_last_release_for_a_name_outside_the_settings_lasts_only_if_it_is_a_programs(
    place, make_desk, has_signed_in
):
    restore(place, "released_desk")
    if has_signed_in:
        account = SignInAccount(person="reviewer-2", issuer="generated", subject="2", name_claim="sub")
        SessionRows(records(make_desk()).database).tie(account)
    assert held(make_desk(oidc=OIDC), facts_of("released_desk")["token"]) == (
        None if has_signed_in else "developer reviewer"
    )


def test_a_held_call_ends_when_its_token_is_revoked(make_desk, monkeypatch):
    desk = make_desk(oidc=OIDC)
    token, secret = desk.tokens.create(ADMIN, ADMIN)
    page = Feed.page

    def page_then_revoke(*arguments, **options):
        found = page(*arguments, **options)
        desk.tokens.revoke(ADMIN, token.id)
        return found

    monkeypatch.setattr(Feed, "page", page_then_revoke)
    assert refusal(Api(desk).get("/decisions", bearer(secret), wait=30)) == (401, "unauthenticated")
