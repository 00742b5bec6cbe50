"""The routes that sign people in and out through OpenID Connect.

`st.login` keeps a sign-in in the browser alone, where nothing can end it, and does not say why one failed.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import OAuthError
from authlib.integrations.starlette_client import OAuth
from itsdangerous import BadData, URLSafeTimedSerializer
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from pausedesk.dashboard import outside
from pausedesk.dashboard.gate import SESSION_COOKIE
from pausedesk.errors import DeskError, Unavailable
from pausedesk.models.data import cut, now
from pausedesk.people.openid import completed, is_complete
from pausedesk.people.sessions import Sessions
from pausedesk.sections import OidcSettings

CALLBACK = "/oauth2callback"
TRY_SECONDS = 3600
TIMEOUT_SECONDS = 10
MAX_LINK = 2000
# Each try has a cookie of its own, so that two tabs can sign in at once and each return to its own page.
_TRY_COOKIE = "pausedesk_try_"


class SignIn:
    def __init__(self, sessions: Sessions, oidc: OidcSettings, url: str) -> None:
        self._sessions, self._oidc, self._url = sessions, oidc, url
        self._signer = URLSafeTimedSerializer(oidc.cookie_secret.get_secret_value(), salt="sign-in")
        self._provider: Any = OAuth().register(
            "provider",
            client_id=oidc.client_id,
            client_secret=oidc.client_secret.get_secret_value(),
            server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": oidc.scope, "code_challenge_method": "S256", "timeout": TIMEOUT_SECONDS},
        )
        self.routes = [Route("/auth/login", self.begin), Route(CALLBACK, self.finish), Route("/auth/logout", self.end)]

    async def begin(self, request: Request) -> Response:
        page = _own_page(request.query_params.get("next", "/"))
        # The provider returns to the public address, where a cookie of `localhost` would be missing.
        if request.url.hostname != urlsplit(self._url).hostname and "moved" not in request.query_params:
            return RedirectResponse(f"{self._url}/auth/login?{urlencode({'next': page, 'moved': 1})}", 303)
        if await self._is_signed_in(request):
            return RedirectResponse(page, 303)
        try:
            # Someone who was refused must be able to choose another account. A provider may refuse a prompt that it
            # does not list, but the standard has every one take `max_age`.
            asked = {"max_age": "0"} if "anew" in request.query_params else {}
            if "select_account" in (await self._provider.load_server_metadata()).get("prompt_values_supported", ()):
                asked = {"prompt": "select_account"}
            begun = await self._provider.create_authorization_url(self._url + CALLBACK, **asked)
        except Exception as error:
            return self._unreachable(error, page)
        response = RedirectResponse(begun.pop("url"), 303)
        kept = self._signer.dumps(begun | {"page": page})
        response.set_cookie(_TRY_COOKIE + begun["state"], kept, TRY_SECONDS, path=CALLBACK, httponly=True)
        return response

    async def finish(self, request: Request) -> Response:
        given = request.query_params
        cookie = _TRY_COOKIE + given.get("state", "")
        try:
            begun = self._signer.loads(request.cookies.get(cookie, ""), max_age=TRY_SECONDS)
        except BadData:
            # People also come here after signing out at the provider, and by going Back after signing in.
            if not given.keys() & {"code", "error"} or await self._is_signed_in(request):
                return RedirectResponse("/", 303)
            if "error" in given:
                return _denied(given["error"], given.get("error_description"), "/")
            why = "This sign-in began over an hour ago, or in another browser, or its cookie was blocked."
            return _failure(f"{why} The desk's address is {self._url}.", "/", 400)
        if "error" in given:
            response = _denied(given["error"], given.get("error_description"), begun["page"])
        else:
            response = await self._admit(given.get("code", ""), begun)
        response.delete_cookie(cookie, CALLBACK)
        return response

    async def end(self, request: Request) -> Response:
        if request.headers.get("sec-fetch-site") == "cross-site":
            return RedirectResponse("/", 303)
        id_token, onward = (
            await run_in_threadpool(self._sessions.sign_out, request.cookies.get(SESSION_COOKIE, "")),
            "/",
        )
        # The session has ended here even if the provider is down, or has no sign-out of its own.
        with suppress(Exception):
            made = await self._provider.create_logout_url(
                self._url + CALLBACK, id_token, client_id=self._oidc.client_id
            )
            onward = made["url"]
        response = RedirectResponse(onward, 303)
        response.delete_cookie(SESSION_COOKIE)
        return response

    async def _admit(self, code: str, begun: dict[str, str]) -> Response:
        page = begun["page"]
        try:
            token = await self._provider.fetch_access_token(
                self._url + CALLBACK, code=code, code_verifier=begun["code_verifier"]
            )
            issuer = (await self._provider.load_server_metadata())["issuer"]
            # Entra's shared issuers give theirs as a pattern.
            of_a_tenant = {"validate": lambda claims, iss: iss == issuer.replace("{tenantid}", str(claims.get("tid")))}
            options = {"iss": {"essential": True, **(of_a_tenant if self._oidc.is_multi_tenant else {})}}
            claims = await self._provider.parse_id_token(token, begun.get("nonce"), options)
        except AuthlibBaseError as error:
            is_secret = isinstance(error, OAuthError) and error.error in ("invalid_client", "unauthorized_client")
            advice = " An admin must check oidc.client_id and oidc.client_secret." if is_secret else ""
            return _failure(
                f"The provider did not confirm the sign-in: {_said(error.error, error.description)}{advice}", page, 502
            )
        except Exception as error:
            return self._unreachable(error, page)
        if claims is None:
            return _failure("The provider sent no ID token. An admin must put openid into oidc.scope.", page, 502)
        if not is_complete(claims, self._oidc):
            claims = completed(claims, await self._userinfo(token | {"userinfo": claims}))
        try:
            secret = await run_in_threadpool(self._sessions.begin, claims, token["id_token"])
        except DeskError as refusal:
            return _failure(str(refusal), page, 403)
        response = RedirectResponse(page, 303)
        response.set_cookie(SESSION_COOKIE, secret, int(self._oidc.session_lasts.total_seconds()), httponly=True)
        return response

    async def _userinfo(self, token: dict[str, Any]) -> Mapping[str, Any]:
        """Its claims can only add to what a person may do, so a sign-in goes on without them."""
        try:
            if "userinfo_endpoint" in await self._provider.load_server_metadata():
                return dict(await self._provider.userinfo(token=token))
        except Exception as error:
            logging.getLogger("pausedesk").warning("The provider's userinfo endpoint failed (%s)", type(error).__name__)
        return {}

    async def _is_signed_in(self, request: Request) -> bool:
        with suppress(Unavailable):
            session = await run_in_threadpool(self._sessions.find, request.cookies.get(SESSION_COOKIE, ""))
            return session is not None and session.expires_at > now()
        return False

    def _unreachable(self, error: Exception, page: str) -> Response:
        why = (
            f"The sign-in provider at {self._oidc.issuer} is down, or does not answer as one ({type(error).__name__})."
        )
        return _failure(f"{why} If that lasts, an admin must check oidc.issuer.", page, 502)


def _own_page(link: str) -> str:
    """A browser takes `//host` and `/\\host` for another site."""
    is_own = link.startswith("/") and link[1:2] not in ("/", "\\") and link.isprintable() and len(link) <= MAX_LINK
    return link if is_own and not link.startswith(("/auth/", CALLBACK)) else "/"


def _said(code: str | None, description: str | None) -> str:
    return cut(f"{description.rstrip('.')} ({code})" if description else str(code), 500) + "."


def _denied(code: str, description: str | None, page: str) -> Response:
    advice = " If you did not cancel it, ask an admin to give you this application there." * (code == "access_denied")
    return _failure(f"The provider did not sign you in: {_said(code, description)}{advice}", page, 403)


def _failure(why: str, page: str, status: int) -> Response:
    again = f"/auth/login?{urlencode({'next': page})}" + "&anew=1" * (status == 403)
    return outside.page("Not signed in", why, Markup('<a href="%s">Try again</a>') % again, status)
