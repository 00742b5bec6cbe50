"""Who an ID token's claims sign in, and for how long."""

from datetime import timedelta

import pytest

from pausedesk.errors import BadInput, NotAllowed
from pausedesk.history.audit import Filter
from pausedesk.people.openid import completed
from pausedesk.settings import load_settings
from tests.support.acting import ADMIN, ANALYST
from tests.support.calling import OIDC

CLAIMS = {"iss": "https://login.example", "sub": "1", "email": "reviewer-1@desk.example", "email_verified": True}
PEOPLE = {"reviewer-1@desk.example": {"roles": ["admin"], "teams": ["red"]}}
GROUPS = {"refunds": {"roles": ["reviewer"]}, "refunds/emea": {"teams": ["emea"]}}
SHARED = {"issuer": "http://127.0.0.1:1/organizations/v2.0"}


@pytest.fixture
def signing(make_desk):
    return lambda **oidc: make_desk(oidc=OIDC | oidc, groups=GROUPS)


def sign_in(desk, **claims):
    sent = {key: value for key, value in (CLAIMS | claims).items() if value is not None}
    return desk.sessions.find(desk.sessions.begin(sent, "generated"))


def test_a_session_has_its_own_lifetime(signing):
    for settings, hours in (({}, 8), ({"session_lasts": "1h"}, 1)):
        session = sign_in(signing(**settings))
        assert session.expires_at - session.created_at == timedelta(hours=hours)


@pytest.mark.parametrize(
    "claims",
    [
        {"email": None},
        {"email_verified": None},
        {"email_verified": False},
        {"email_verified": "false"},
        {"xms_edov": False},
    ],
)
def test_claims_that_name_nobody_for_certain_are_refused(signing, claims):
    with pytest.raises(NotAllowed):
        sign_in(signing(), **claims)


@pytest.mark.both_databases
def test_a_name_stays_with_its_first_account_until_an_admin_unties_it(signing, place):
    first = sign_in(desk := signing())
    for other in (
        {"sub": "2"},
        {"iss": "https://other.example"},
        {"sub": "2", "email": "Reviewer-1\ufe0f@desk.example"},
    ):
        with pytest.raises(NotAllowed, match="belongs to another account"):
            sign_in(desk, **other)
    with pytest.raises(NotAllowed, match="first signed in as reviewer-1@"):
        sign_in(desk, email="reviewer-2@desk.example")
    with pytest.raises(NotAllowed):
        desk.sessions.untie(ANALYST, first.person)
    place.run("session", "untie", first.person)
    assert (desk.sessions.open(ADMIN), sign_in(desk, sub="2").person) == ([], first.person)


@pytest.mark.both_databases
def test_an_admin_lists_and_ends_sessions_and_nobody_else_learns_of_it(signing, place):
    desk = signing()
    secrets = [desk.sessions.begin(CLAIMS | {"groups": "refunds"}, "generated") for _ in range(3)]

    def working():
        return [desk.access.may(desk.sessions.person(desk.sessions.find(each)), "decide") for each in secrets]

    place.run("session", "end", place.json("session", "list")[0]["id"])
    assert working() == [False, True, True]
    assert "ended: 2" in place.run("session", "end", "Reviewer-1@desk.example").stderr
    assert working() == [False] * 3
    assert [desk.audit.page(who, Filter(), limit=0).total for who in (ADMIN, ANALYST)] == [2, 0]


def test_an_issuer_for_any_organisation_needs_its_tenants_and_a_verified_address(signing):
    with pytest.raises(BadInput, match=r"oidc\.tenants"):
        load_settings(oidc=OIDC | SHARED).check_address()
    desk = signing(**SHARED, tenants=["ours"])
    for claims, why in (
        ({"tid": "theirs", "xms_edov": True}, "tenant is theirs"),
        ({"tid": "ours", "email_verified": None}, "not verified"),
    ):
        with pytest.raises(NotAllowed, match=why):
            sign_in(desk, **claims)
    assert sign_in(desk, tid="ours", email_verified=None, xms_edov=True).person == CLAIMS["email"]


@pytest.mark.parametrize(
    ("path", "claims"),
    [
        ("groups", {"groups": ["/refunds", "/refunds/emea", "/other/refunds/apac"]}),
        ("realm_access.roles", {"realm_access": {"roles": ["refunds", "refunds/emea"]}}),
        ("https://desk.example/groups", {"https://desk.example/groups": ["refunds", "refunds/emea"]}),
    ],
)
def test_groups_come_from_nested_claims_and_paths(signing, path, claims):
    desk = signing(groups_claim=path)
    person = desk.sessions.person(sign_in(desk, **claims))
    assert (person.roles, person.teams) == ({"reviewer"}, {"emea"})


@pytest.mark.parametrize(
    ("claims", "why"),
    [
        ({"roles": ["refunds"]}, "These came: email, email_verified, iss, roles, sub"),
        ({"groups": []}, "names no group"),
        ({"_claim_names": {"groups": "src1"}}, "too many groups"),
    ],
)
def test_someone_with_no_groups_is_told_why(signing, claims, why):
    assert why in sign_in(signing(), **claims).no_groups


NAME = CLAIMS["email"]
ENTRA = {"email": None, "email_verified": None, "preferred_username": NAME, "roles": ["refunds"]}
BY_USERNAME = {"name_claim": "preferred_username", "groups_claim": "roles"}


@pytest.mark.parametrize(
    ("oidc", "claims", "roles"),
    [
        pytest.param(BY_USERNAME, ENTRA, {"reviewer"}, id="Entra"),
        pytest.param(BY_USERNAME, ENTRA | {"email": NAME}, {"reviewer"}, id="Entra, with email"),
        pytest.param(
            BY_USERNAME, ENTRA | {"email": NAME.upper(), "xms_edov": True}, {"reviewer", "admin"}, id="Entra, verified"
        ),
        pytest.param(
            BY_USERNAME, ENTRA | {"email": "own@desk.example", "xms_edov": True}, {"reviewer"}, id="another address"
        ),
        pytest.param(
            BY_USERNAME, ENTRA | {"preferred_username": NAME.replace("@", "\uff20")}, {"reviewer"}, id="a wide @"
        ),
        pytest.param({}, {"groups": ["Everyone", "refunds"]}, {"reviewer", "admin"}, id="Okta"),
        pytest.param({}, {"groups": ["/refunds"]}, {"reviewer", "admin"}, id="Keycloak"),
        pytest.param({"tenants": ["desk.example"]}, {"hd": "desk.example"}, {"admin"}, id="Google"),
        pytest.param({"name_claim": "sub"}, {"sub": NAME, "email_verified": None}, {"admin"}, id="the subject"),
    ],
)
def test_an_address_gets_what_people_gives_it_only_if_a_claim_verifies_it(make_desk, oidc, claims, roles):
    desk = make_desk(oidc=OIDC | oidc, groups=GROUPS, people=PEOPLE)
    person = desk.sessions.person(sign_in(desk, **claims))
    assert (person.name, person.roles, "red" in person.teams) == (NAME, roles, "admin" in roles)


@pytest.mark.parametrize(
    ("id_token", "userinfo", "verified"),
    [
        ({"email": NAME}, {"email": NAME, "email_verified": True}, True),
        ({}, {"email": NAME, "email_verified": True}, True),
        ({"email": NAME}, {"email": "own@desk.example", "email_verified": True}, None),
        ({"email_verified": True}, {"email": NAME}, None),
        ({"email": NAME, "email_verified": False}, {"email": NAME, "email_verified": True}, False),
        ({"email": NAME}, {"sub": "2", "email": NAME, "email_verified": True}, None),
    ],
)
def test_userinfo_verifies_only_the_same_address_of_the_same_account(id_token, userinfo, verified):
    claims = completed({"sub": "1"} | id_token, {"sub": "1"} | userinfo)
    assert (claims["email"], claims.get("email_verified")) == (NAME, verified)
