"""The tables of `pausedesk.toml` for sources, graphs, sign-in, providers and messages, each with its checks."""

import re
from base64 import b64decode
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    JsonValue,
    SecretStr,
    field_validator,
    model_validator,
)

from pausedesk.models.data import digest
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.rules.questions import QuestionSettings
from pausedesk.rules.terms import Duration, Section

TIME_LIMIT = timedelta(minutes=15)
_HEADER = r"^[A-Za-z0-9-]+$"
EventKind = Literal["pause.opened", "decision.recorded", "decision.finished"]


class GraphSettings(Section):
    target: str | None = None
    """Left out where `--graph` or `langgraph.json` names the graph."""
    context: dict[str, JsonValue] | None = None
    configurable: dict[str, JsonValue] | None = None
    threads: str | None = None
    """A pattern of the thread ids that belong to this graph."""
    asynchronous: bool | None = None
    store: str | Literal[False] | None = None
    """The target of the application's long-term store, or false if it has none."""
    serializer: str | None = None
    prepare: str | None = None
    recursion_limit: int | None = Field(default=None, ge=1)
    same_question: bool = True
    rerun: bool = False
    time_limit: Duration = TIME_LIMIT


class OidcSettings(Section):
    issuer: str = Field(pattern=r"^https?://")
    client_id: str
    client_secret: SecretStr
    cookie_secret: SecretStr = Field(min_length=32)
    scope: str = "openid email profile"
    name_claim: str = "email"
    groups_claim: str = "groups"
    tenants: frozenset[str] = frozenset()
    session_lasts: Duration = timedelta(hours=8)

    @property
    def is_multi_tenant(self) -> bool:
        """Entra's issuers that take accounts of any organisation."""
        return not {"common", "organizations", "consumers"}.isdisjoint(urlsplit(self.issuer).path.lower().split("/"))


class ProxySettings(Section):
    trusted: tuple[IPvAnyNetwork, ...] = Field(min_length=1)
    """The peers whose headers are believed."""
    name_header: str = Field(default="X-Forwarded-Email", pattern=_HEADER)
    groups_header: str | None = Field(default=None, pattern=_HEADER)
    """No default: a proxy passes on what the visitor wrote in any header that it does not set itself."""

    @model_validator(mode="after")
    def _check_trust(self) -> Self:
        if any(network.prefixlen == 0 for network in self.trusted):
            raise ValueError("trusted must name the proxy's own addresses, not every address")
        return self


class InvitationSettings(Section):
    link_lasts: Duration = timedelta(days=3)
    session_lasts: Duration = timedelta(days=30)


def switch_alone(given: Any) -> Any:
    """`true` stands for a table with nothing in it."""
    return {"true": {}, "false": None}.get(str(given).lower(), given)


class SlackSettings(Section):
    bot_token: SecretStr = Field(min_length=1)
    app_token: SecretStr | None = Field(default=None, min_length=1)
    signing_secret: SecretStr | None = Field(default=None, min_length=1)
    channel: str = ""
    """For the threads of no team."""
    teams: dict[str, str] = {}
    api_base: str = Field(default="https://slack.com/api/", pattern=r"^https?://")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.app_token) == bool(self.signing_secret):
            raise ValueError("give either app_token, for Socket Mode, or signing_secret, for /hooks/slack")
        if not (self.channel or self.teams):
            raise ValueError("give a channel, or one for each of teams")
        return self


class StripeSettings(Section):
    api_key: SecretStr | None = None
    api_base: str | None = None
    webhook_secret: SecretStr | None = None


class WeChatSettings(Section):
    merchant_id: Annotated[str, BeforeValidator(str)] = Field(pattern=r"^[0-9]+$")
    serial_no: str = Field(pattern=r"^[0-9A-Za-z]+$")
    """Of the merchant's own certificate."""
    private_key: Path
    apiv3_key: SecretStr = Field(min_length=32, max_length=32)
    public_key: Path | None = None
    public_key_id: str | None = Field(default=None, pattern=r"^PUB_KEY_ID_\w+$")
    notify_url: str | None = Field(default=None, pattern=r"^https://[^?]+$", max_length=256)
    api_base: str | None = None

    @model_validator(mode="after")
    def _check_key_mode(self) -> Self:
        if (self.public_key is None) != (self.public_key_id is None):
            raise ValueError("public_key and public_key_id go together. With neither, platform certificates are used")
        return self


class ServerSettings(Section):
    url: str | None = None
    headers: dict[str, SecretStr] = {}
    timeout: Duration = timedelta(seconds=10)
    poll: Duration = timedelta(seconds=2)

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None and not (re.fullmatch(r"https?://[^/?#@\s]+(/[^?#\s]*)?", url) and urlsplit(url).port != 0):
            raise ValueError("write it like https://host:port, and put any credentials in server.headers")
        return url and url.rstrip("/")

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        # A variable's name cannot hold a hyphen, and a secret that was read from a file often ends in a line break.
        found = {name.replace("_", "-").lower(): value.get_secret_value().strip() for name, value in headers.items()}
        if not all(re.match(_HEADER, name) and re.fullmatch(r"[ -~]+", value) for name, value in found.items()):
            raise ValueError("a name is letters, digits and hyphens, and a value is one line of printable ASCII")
        return {name: SecretStr(value) for name, value in found.items()}


class SourceKeys(BaseModel):
    """What describes one application in one environment. At the top of the settings, they are the default source's."""

    checkpoints: str | None = None
    server: ServerSettings = ServerSettings()
    store_name: str | None = None
    """Stands for the store's address in the desk's records."""
    resume: Literal["desk", "application"] = "desk"
    protocol: Literal["aap"] | None = None
    """Agents send their tool calls by it, and the desk keeps those."""
    create_tables: bool | None = None
    graphs: dict[
        str,
        Annotated[GraphSettings, BeforeValidator(lambda given: {"target": given} if isinstance(given, str) else given)],
    ] = {}
    stuck_after: Duration = timedelta(minutes=10)
    retain: Annotated[Duration | None, BeforeValidator(lambda it: None if str(it).lower() == "false" else it)] = None
    owner_key: str = "user_id"
    team_key: str = "team"

    @property
    def names_threads(self) -> bool:
        """Whether any key says where threads come from."""
        return bool(self.checkpoints or self.server.url or self.graphs or self.protocol or self.resume == "application")


class SourceTable(SourceKeys, Section):
    """`[sources.NAME]`."""


class SourceSettings(SourceKeys):
    """A source's keys, with all that it takes from the top of the settings."""

    name: str
    home: Path
    questions: tuple[QuestionSettings, ...] = ()

    @property
    def location(self) -> str:
        """Of its checkpoint store. With no `checkpoints`, that is a file of the desk's own."""
        own = "checkpoints.sqlite" if self.name == DEFAULT_SOURCE else f"checkpoints-{self.name}.sqlite"
        return self.checkpoints or str(self.home / own)

    @property
    def owns_store(self) -> bool:
        """Whether the desk may make the checkpoint store's tables."""
        return self.checkpoints is None or bool(self.create_tables)

    @property
    def has_store_to_itself(self) -> bool:
        """Whether every thread in the store is the desk's own, or its copy of a reported one."""
        return self.checkpoints is None or (self.owns_store and self.resume == "application")

    def asks_the_same(self, graph: str | None) -> bool:
        """If not, the graph's nodes get their answer however they word the question when they run again."""
        return self.graphs.get(graph or "", GraphSettings()).same_question


class _Listener(Section):
    source: Annotated[frozenset[str] | None, BeforeValidator(lambda it: [it] if isinstance(it, str) else it)] = None

    def hears(self, source: str) -> bool:
        return self.source is None or source in self.source


class NotifySettings(_Listener):
    """Each limit that is left out lets everything through."""

    url: SecretStr
    teams: frozenset[str] | None = None
    """An empty name stands for the threads of no team."""
    roles: frozenset[str] | None = None
    events: frozenset[str] | None = None
    titles: bool = False
    """Not a limit: whether its messages have the requests' titles, which can quote the state."""


def url_alone(given: Any) -> Any:
    return {"url": given} if isinstance(given, str | SecretStr) else given


class WebhookSettings(_Listener):
    url: SecretStr
    secret: SecretStr
    """Several, with spaces between them, while one replaces another."""
    events: frozenset[EventKind] = frozenset(get_args(EventKind))

    @property
    def target(self) -> str:
        """Its name in the outbox."""
        return digest(["webhook", self.url.get_secret_value()])

    @property
    def secrets(self) -> list[bytes]:
        return [
            b64decode(text.removeprefix("whsec_"), validate=True) for text in self.secret.get_secret_value().split()
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            HttpUrl(self.url.get_secret_value())
        except ValueError:
            raise ValueError("url must be an http or https URL") from None
        with suppress(ValueError):
            if self.secrets and all(24 <= len(key) <= 64 for key in self.secrets):
                return self
        raise ValueError("secret is whsec_ and the Base64 of 24 to 64 random bytes, as from `openssl rand -base64 32`")
