"""Settings: options first, then `PAUSEDESK_*` variables, then `pausedesk.toml` in the current folder."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, SecretStr, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from pausedesk.access import Access
from pausedesk.errors import BadInput, explain
from pausedesk.models.people import Person, same_name
from pausedesk.policy import Policy, Section

FILE = "pausedesk.toml"
LOCAL_PEOPLE = {"reviewer-1": "reviewer", "reviewer-2": "reviewer", "developer": "developer", "analyst": "analyst"}


class GraphSettings(Section):
    target: str | None = None
    """Left out where `--graph` or `langgraph.json` names the graph."""
    context: dict[str, JsonValue] | None = None
    configurable: dict[str, JsonValue] = {}
    threads: str | None = None
    """A pattern of the thread ids that belong to this graph."""
    asynchronous: bool | None = None


class Membership(Section):
    roles: frozenset[str] = frozenset()
    teams: frozenset[str] = frozenset()


class StripeSettings(Section):
    api_key: SecretStr | None = None
    api_base: str | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PAUSEDESK_", env_nested_delimiter="__", env_ignore_empty=True)

    home: Path = Path(".pausedesk")
    checkpoints: str | None = None
    database: str | None = None
    store_name: str | None = None
    """Keeps a store's decisions with it when its path or host changes."""
    demos: bool | None = None
    graphs: dict[
        str,
        Annotated[GraphSettings, BeforeValidator(lambda given: {"target": given} if isinstance(given, str) else given)],
    ] = {}
    model: str | None = None

    policy: Policy = Policy()
    provider: Literal["sandbox", "stripe"] = "sandbox"
    stripe: StripeSettings = StripeSettings()

    people: dict[str, Membership] = {}
    owner_key: str = "user_id"
    team_key: str = "team"
    mask: tuple[str, ...] = ()

    host: str = "127.0.0.1"
    port: int = Field(default=8501, ge=1, le=65535)
    public_url: str | None = None
    notify: tuple[SecretStr, ...] = ()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, TomlConfigSettingsSource(settings_cls, FILE)

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        known = Access(self.policy.roles).roles
        for name, membership in self.people.items():
            if unknown := membership.roles - known:
                raise ValueError(f"people.{name}.roles: {min(unknown)!r} is none of {', '.join(sorted(known))}")
        return self

    @property
    def owns_store(self) -> bool:
        """Whether the built-in graphs are on, and the store's tables may be made."""
        return self.checkpoints is None if self.demos is None else self.demos

    @property
    def url(self) -> str:
        """Where people reach the dashboard."""
        return (self.public_url or f"http://localhost:{self.port}").rstrip("/")

    def local_person(self, name: str) -> Person:
        """The person behind a name that is taken on trust: on the command line, or with no sign-in."""
        name = same_name(name)
        if not (0 < len(name) <= 200 and name.isprintable()):
            raise BadInput("A person's name is 1 to 200 printable characters")
        listed = {same_name(key): membership for key, membership in self.people.items()}.get(name, Membership())
        return Person(
            name=name, roles=listed.roles or frozenset({LOCAL_PEOPLE.get(name, "reviewer")}), teams=listed.teams
        )


def load_settings(**options: Any) -> Settings:
    """An option that is None was not given."""
    try:
        return Settings(**{key: value for key, value in options.items() if value is not None})
    except ValidationError as error:
        raise BadInput(f"Bad setting: {explain(error)}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{FILE} is not valid TOML: {error}") from None
    except SettingsError as error:
        raise BadInput(f"Bad setting: {error}; a list or a table is written as JSON there") from None
