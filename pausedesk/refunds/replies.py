"""Checks the form of a provider's replies. One that cannot be read settles nothing, so its call is made again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from pausedesk.models.money import MAX_MINOR_UNITS, is_currency
from pausedesk.models.refunds.interfaces import ProviderUnavailable


def expect(condition: object) -> None:
    """For use inside `well_formed`."""
    if not condition:
        raise ValueError


def _currency(code: str) -> str:
    expect(is_currency(code.upper()))
    return code.upper()


Name = Annotated[str, Field(min_length=1)]
Amount = Annotated[int, Field(ge=0, le=MAX_MINOR_UNITS)]
Currency = Annotated[str, AfterValidator(_currency)]


class ProviderReply(BaseModel):
    model_config = ConfigDict(strict=True)


@contextmanager
def well_formed(provider: str) -> Iterator[None]:
    """The SDKs take a reply's form on trust, so they can stumble over it before a `ProviderReply` does."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        why = f"{provider}'s reply is not in its usual form, or is about something else"
        raise ProviderUnavailable(why, "error") from error
