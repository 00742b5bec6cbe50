"""Who a sign-in provider's claims say that someone is. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pausedesk.errors import NotAllowed
from pausedesk.models.data import storable
from pausedesk.models.people import same_name
from pausedesk.sections import OidcSettings

# The standard's claim, and Entra's. Each speaks only of the `email` that came with it.
_VERIFYING = ("email_verified", "xms_edov")


@dataclass(frozen=True, kw_only=True)
class Arrival:
    name: str
    verified: bool
    """False for an address that no claim verifies, which could be someone else's."""
    issuer: str
    subject: str
    groups: list[str]
    no_groups: str
    """Why there may be no groups, if there are none."""


def arrival_of(claims: Mapping[str, Any], oidc: OidcSettings) -> Arrival:
    # Entra's claim, and Google's.
    tenant = str(claims.get("tid") or claims.get("hd") or "")
    if oidc.tenants and tenant.casefold() not in map(str.casefold, oidc.tenants):
        raise NotAllowed(f"This account's tenant is {tenant or 'not given'}, which is not in oidc.tenants.")
    name, found = _claim(claims, oidc.name_claim), _claim(claims, oidc.groups_claim)
    if not isinstance(name, str):
        raise NotAllowed(f"The sign-in provider sent no {oidc.name_claim!r} claim. An admin can set oidc.name_claim.")
    verified = _is_verified(claims, oidc)
    if oidc.name_claim == "email" and not verified:
        raise NotAllowed(
            f"The sign-in provider has not verified the address {name}. It must send {' or '.join(_VERIFYING)} as true."
        )
    groups = [storable(group) for group in (found if isinstance(found, list) else [found]) if isinstance(group, str)]
    return Arrival(
        name=name,
        verified=verified,
        issuer=storable(claims["iss"]),
        subject=storable(str(claims["sub"])),
        groups=groups,
        no_groups="" if groups else storable(_why_no_groups(claims, oidc.groups_claim, found)),
    )


def is_complete(id_token: Mapping[str, Any], oidc: OidcSettings) -> bool:
    """Whether the userinfo endpoint has nothing to add."""
    has_both = _claim(id_token, oidc.name_claim) and _claim(id_token, oidc.groups_claim)
    return bool(has_both) and _is_verified(id_token, oidc)


def completed(id_token: Mapping[str, Any], userinfo: Mapping[str, Any]) -> dict[str, Any]:
    """The ID token's claims, with those that only the userinfo endpoint has."""
    if userinfo.get("sub") != id_token["sub"]:
        return dict(id_token)
    if "email" not in id_token:
        id_token = _without_verifying(id_token)
    elif userinfo.get("email") != id_token["email"]:
        userinfo = _without_verifying(userinfo)
    return {**userinfo, **id_token}


def _without_verifying(claims: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in claims.items() if key not in _VERIFYING}


def _is_verified(claims: Mapping[str, Any], oidc: OidcSettings) -> bool:
    name = same_name(str(_claim(claims, oidc.name_claim)))
    if oidc.name_claim == "sub" or (oidc.name_claim != "email" and "@" not in name):
        return True
    said = {str(claims[key]).lower() for key in _VERIFYING if claims.get(key) is not None}
    return bool(said) and said <= {"true", "1"} and name == same_name(str(claims.get("email")))


def _claim(claims: Mapping[str, Any], path: str) -> Any:
    """A claim's own name can have dots, as a URL has. Otherwise they lead into a nested claim."""
    if path in claims:
        return claims[path]
    first, _, rest = path.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), Mapping) else None


def _why_no_groups(claims: Mapping[str, Any], path: str, found: Any) -> str:
    if claims.get("hasgroups") or path in claims.get("_claim_names", ()):
        return "You are in too many groups for the provider to list. An admin can have it send app roles instead."
    if found is not None:
        return f"The provider's {path!r} claim names no group."
    return (
        f"No {path!r} claim came in the ID token or from the userinfo endpoint. The provider may need a scope or a "
        f"mapper to add it, or oidc.groups_claim may be wrong. These came: {', '.join(sorted(claims))}."
    )
