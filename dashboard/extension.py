"""The places where a plug-in adds to the dashboard. This base class adds nothing, and a plug-in overrides it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from pausedesk.desk.reviews import Review
from pausedesk.store.desk.insights import Period

PageSpec = tuple[Callable[[], None], str, str | None]
"""The function that draws a page, its icon, and the permission for which the navigation lists it, if it does."""


class Offer(NamedTuple):
    text: str
    button: str
    accept: Callable[[], object]


class Extension:
    pages: Mapping[str, PageSpec] = {}
    about_tiers = ""
    """How the policy's tiers apply to the plug-in's requests. Without this, the Policy page lists none."""

    def badge(self) -> object:
        """A mark for the inbox, and for the requests that the plug-in has facts on."""
        return ""

    def sidebar(self) -> None:
        """Draw more ways to launch."""

    def empty_inbox(self) -> Offer | None:
        """What a newcomer can do when nothing waits."""
        return None

    def troubles(self) -> object:
        """What to show above the inbox's troubles, of those that only the plug-in knows."""
        return ""

    def failure(self, review: Review) -> object:
        """What to show of a failed thread of the plug-in's."""
        return ""

    def request(self, review: Review) -> object:
        """What to show at the top of a request, for the plug-in's `facts`."""
        return ""

    def insights(self, period: Period) -> list[Callable[[], None]]:
        """A function for each card that the plug-in adds to the insights page."""
        return []
