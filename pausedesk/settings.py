"""Settings: options first, then `PAUSEDESK_*` variables, then `pausedesk.toml` in the desk's folder."""

import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from pausedesk.errors import BadInput, explain
from pausedesk.models.decisions import BY_RULE
from pausedesk.models.people import Person, same_name
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.rules.access import ROLES
from pausedesk.rules.controls import Controls, Membership
from pausedesk.rules.policy import Policy
from pausedesk.rules.questions import QuestionSettings
from pausedesk.sections import (
    InvitationSettings,
    NotifySettings,
    OidcSettings,
    ProxySettings,
    SlackSettings,
    SourceKeys,
    SourceSettings,
    SourceTable,
    StripeSettings,
    WebhookSettings,
    WeChatSettings,
    switch_alone,
    url_alone,
)

FILE, HOME = "pausedesk.toml", ".pausedesk"
# A source that does not set these has the values at the top.
_INHERITED = {"stuck_after", "retain", "owner_key", "team_key"}
LOCAL_PEOPLE = {f"reviewer-{number}": "reviewer" for number in (1, 2, 3)} | {
    "developer": "developer",
    "analyst": "analyst",
}


@dataclass(frozen=True)
class SettingsFile:
    folder: Path
    content: bytes | None = None
    """What it held when the settings were loaded."""

    def read(self) -> bytes | None:
        with suppress(OSError):
            return (self.folder / FILE).read_bytes()
        return None

    def reread(self, content: bytes | None) -> "Settings":
        """The settings as a start with no options would now find them."""
        if not content:
            raise BadInput("It is empty, gone or unreadable")

        class InItsFolder(Settings):
            model_config = SettingsConfigDict(toml_file=self.folder / FILE)

        return _load(InItsFolder)


class Settings(BaseSettings, SourceKeys):
    model_config = SettingsConfigDict(
        env_prefix="PAUSEDESK_", env_nested_delimiter="__", env_ignore_empty=True, toml_file=FILE
    )
    _file: SettingsFile | None = PrivateAttr(default=None)

    home: Path = Path(HOME)
    database: str | None = None
    sources: dict[str, SourceTable] = {}
    demos: bool | None = None
    refunds: bool | None = None
    model: str | None = None

    policy: Policy = Policy()
    questions: tuple[QuestionSettings, ...] = ()
    provider: Literal["sandbox", "stripe", "wechat"] = "sandbox"
    stripe: StripeSettings = StripeSettings()
    wechat: WeChatSettings | None = None

    oidc: OidcSettings | None = None
    proxy: ProxySettings | None = None
    invitations: Annotated[InvitationSettings | None, BeforeValidator(switch_alone)] = None
    people: dict[str, Membership] = {}
    groups: dict[str, Membership] = {}
    mask: tuple[str, ...] = ()

    host: str = "127.0.0.1"
    port: int = Field(default=8501, ge=1, le=65535)
    public_url: str | None = Field(default=None, pattern=r"^https?://[^/?#@\s]+/?$")
    notify: tuple[Annotated[NotifySettings, BeforeValidator(url_alone)], ...] = ()
    slack: SlackSettings | None = None
    webhooks: tuple[WebhookSettings, ...] = ()

    def __init__(self, **options: Any) -> None:
        # The file is read before its settings are, so that no change can fall between the two unnoticed.
        file = SettingsFile(Path.cwd(), SettingsFile(Path.cwd()).read())
        super().__init__(**options)
        self._file = file

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, TomlConfigSettingsSource(settings_cls)

    @model_validator(mode="after")
    def _check_sign_in(self) -> Self:
        if len(ways := [key for key in ("oidc", "proxy", "invitations") if getattr(self, key)]) > 1:
            raise ValueError(f"{ways[0]} and {ways[1]} are two ways to sign in: keep one")
        known = ROLES | self.policy.roles
        for table, members in (("people", self.people), ("groups", self.groups)):
            for name, membership in members.items():
                if unknown := membership.roles - known:
                    roles = f"{', '.join(sorted(known))}: the desk's own roles, and those that the policy names"
                    raise ValueError(f"{table}.{name}.roles: {min(unknown)!r} is none of {roles}")
        return self

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        for name, table in self.sources.items():
            if name == DEFAULT_SOURCE:
                raise ValueError("sources.default: write the keys of that source at the top, outside [sources]")
            if not re.fullmatch("[a-z0-9][a-z0-9_-]{0,39}", name):
                raise ValueError(f"the name of the source {name!r} must be 1 to 40 small letters, digits, - and _")
            if not table.names_threads:
                raise ValueError(
                    f'sources.{name} needs checkpoints, server.url, graphs, protocol or resume = "application"'
                )
        # Options that this process was not given can describe the default source.
        names = [DEFAULT_SOURCE, *self.sources]
        listed = f"names none of the sources: {', '.join(self.sources) or DEFAULT_SOURCE}"
        for rule in self.policy.rules:
            if not any(map(rule.is_for, names)):
                raise ValueError(f"source = {rule.source!r} in the rule “{rule.name}” {listed}")
        if unknown := {name for each in (*self.notify, *self.webhooks) for name in each.source or ()}.difference(names):
            raise ValueError(f"source = {min(unknown)!r} in notify or webhooks {listed}")
        if self.resume == "application" and (self.demos or self.refunds):
            raise ValueError('demos and refunds are graphs that the desk runs, so they need resume = "desk"')
        if len({endpoint.target for endpoint in self.webhooks}) < len(self.webhooks):
            raise ValueError("two webhooks have the same url")
        return self

    @property
    def file(self) -> SettingsFile:
        """Settings that were built with `model_construct` have none, and look for one only in their home."""
        return self._file or SettingsFile(self.home)

    @property
    def controls(self) -> Controls:
        """The settings that can change while the desk runs."""
        return Controls(policy=self.policy, people=self.people, groups=self.groups, mask=self.mask)

    @property
    def each_source(self) -> dict[str, SourceSettings]:
        """Beside `[sources]`, there is a default source only if a setting or an option describes one."""
        tables: dict[str, SourceKeys] = dict(self.sources)
        if not tables or self.names_threads or self.has_refunds or self.has_demos:
            tables = {DEFAULT_SOURCE: self, **tables}
        found = {}
        for name, table in tables.items():
            keys = {key: getattr(table, key) for key in SourceKeys.model_fields}
            keys |= {key: getattr(self, key) for key in _INHERITED - table.model_fields_set}
            if table is self and self.create_tables is None:
                keys["create_tables"] = self.has_demos or self.has_refunds
            if table.protocol:
                _check_protocol(table, "" if table is self else f"sources.{name}: ")
            if table.server.url:
                _check_server(table, "" if table is self else f"sources.{name}: ")
            keys["questions"] = tuple(entry for entry in self.questions if entry.is_for(name))
            found[name] = SourceSettings.model_construct(name=name, home=self.home, **keys)
        return found

    @property
    def starts_a_desk(self) -> bool:
        """Whether this folder has no desk and nothing names one, as when a command is run in the wrong folder."""
        return not ("home" in self.model_fields_set or self.database or Path(FILE).exists() or self.home.exists())

    @property
    def has_sign_in(self) -> bool:
        return bool(self.has_sessions or self.proxy)

    @property
    def has_sessions(self) -> bool:
        """Whether the desk itself keeps who is signed in."""
        return bool(self.oidc or self.invitations)

    @property
    def gives_teams(self) -> bool:
        """Whether any person or group is in a team."""
        return any(each.teams for each in (*self.people.values(), *self.groups.values()))

    @property
    def is_for_others(self) -> bool:
        """Whether it serves an application's threads, and not only those that it launches in its own store."""
        return any((self.checkpoints, self.server.url, self.sources, self.protocol, self.resume == "application"))

    @property
    def has_demos(self) -> bool:
        return not self.is_for_others if self.demos is None else self.demos

    @property
    def has_refunds(self) -> bool:
        return self.has_demos if self.refunds is None else self.refunds

    @property
    def url(self) -> str:
        """Where people reach the dashboard."""
        host = "localhost" if self.host in ("127.0.0.1", "0.0.0.0", "::") else self.host
        return (self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}").rstrip("/")

    def person(self, name: str, groups: Iterable[str] = (), expires_at: datetime | None = None) -> Person:
        """The person with the roles and teams that the settings give their name and their groups, which may be none."""
        name = same_name(name)
        if not (0 < len(name) <= 200 and name.isprintable()):
            raise BadInput("A person's name is 1 to 200 printable characters")
        if name.startswith(BY_RULE):
            raise BadInput(f"A person's name cannot start with {BY_RULE!r}, which marks a rule's votes")
        held = [membership for key, membership in self.people.items() if same_name(key) == name]
        # Keycloak sends a group's path, which starts with a slash.
        paths = {group.removeprefix("/") for group in groups}
        held += [membership for key, membership in self.groups.items() if key.removeprefix("/") in paths]
        return Person(
            name=name,
            roles=frozenset(role for membership in held for role in membership.roles),
            teams=frozenset(team for membership in held for team in membership.teams),
            expires_at=expires_at,
        )

    def local_person(self, name: str) -> Person:
        """The person behind a name that is taken on trust: on the command line, or with no sign-in."""
        person = self.person(name)
        roles = person.roles or frozenset({LOCAL_PEOPLE.get(person.name, "reviewer")})
        # Otherwise nobody could see a thread whose application has given it a team.
        return replace(person, roles=roles, sees_every_team=not (self.has_sign_in or self.gives_teams))

    def require_refunds(self) -> None:
        if not self.has_refunds:
            raise BadInput("Refunds are off on this desk: set refunds = true, or pass --demos, to turn them on")

    def check_address(self) -> None:
        """Raise if serving would let in other machines without signing in, or any organisation's accounts."""
        if self.oidc and self.oidc.is_multi_tenant and not self.oidc.tenants:
            raise BadInput(
                "Bad setting: oidc.issuer takes the accounts of any organisation. Put your tenant's id into it, or "
                "list the ids of those that may sign in as oidc.tenants"
            )
        if not (self.has_sign_in or is_loopback(self.host)):
            raise BadInput(
                f"Without sign-in anyone who reaches the desk can decide, so it will not listen on {self.host}. "
                "Use 127.0.0.1, or set up [oidc] or [proxy] in pausedesk.toml, or set invitations = true there"
            )


def _check_protocol(source: SourceKeys, where: str) -> None:
    given = {name: getattr(source, name, None) for name in ("checkpoints", "graphs", "demos", "refunds")}
    given |= {"server": source.server.url, "resume": source.resume != "desk"}
    if name := next((name for name in given if given[name]), None):
        raise BadInput(f"Bad setting: {where}agents send their calls by the protocol, so {name} cannot go with it")


def _check_server(source: SourceKeys, where: str) -> None:
    """Raise if a setting is for a desk that reads checkpoints or runs graphs itself."""
    given = {name: getattr(source, name, None) for name in ("checkpoints", "demos", "refunds")}
    given["graphs"] = any(graph.model_fields_set - {"same_question"} for graph in source.graphs.values())
    if name := next((name for name in given if given[name]), None):
        raise BadInput(f"Bad setting: {where}a server keeps its own threads and graphs, so {name} cannot go with it")
    if source.resume == "application":
        raise BadInput(
            f'Bad setting: {where}a server resumes its threads at the desk\'s call, so it needs resume = "desk"'
        )


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_settings(**options: Any) -> Settings:
    """An option that is None was not given."""
    return _load(Settings, **{key: value for key, value in options.items() if value is not None})


def _load(kind: type[Settings], **options: Any) -> Settings:
    try:
        return kind(**options)
    except OSError as error:
        raise BadInput(f"{FILE} cannot be read: {error.strerror}") from None
    except ValidationError as error:
        raise BadInput(f"Bad setting: {explain(error)}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{FILE} is not valid TOML: {error}") from None
    except SettingsError as error:
        raise BadInput(f"Bad setting: {error}; a list or a table is written as JSON there") from None
