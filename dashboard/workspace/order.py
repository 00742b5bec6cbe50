"""Reads the page of the queue that the open request is on, and the order in which "next" goes through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pausedesk.dashboard import session
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.workspace.view import PAGE_SIZE, View
from pausedesk.models.decisions import Decision
from pausedesk.models.inbox import Listed, Page, Rank, last_page


class Stop(NamedTuple):
    """A request with its position in the list, both as the URL has them."""

    pause: str
    at: str

    @classmethod
    def of(cls, item: Listed | Decision) -> "Stop":
        return cls(item.id, str(item.position)) if isinstance(item, Listed) else cls(item.pause_id, str(item.id))


@dataclass(frozen=True)
class Found:
    """One page of the queue, with the request just before it and the one just after it, where there is one."""

    view: View
    items: Sequence[Listed | Decision]
    total: int
    before: list[Stop]
    beyond: list[Stop]
    has_more: bool
    """Counting stopped at `total`."""
    rank: Rank | None = None
    """Of the open request."""

    @property
    def opened(self) -> Stop | None:
        """The request that the URL names, or else the page's first."""
        if self.view.pause:
            return Stop(self.view.pause, "" if self.view.at is None else str(self.view.at))
        return Stop.of(self.items[0]) if self.items else None

    @property
    def order(self) -> list[Stop | None]:
        """With the open request where it stood when it was opened. None stands for more, on other pages."""
        stops, opened = [*self.before, *map(Stop.of, self.items), *self.beyond], self.opened
        if opened and opened not in stops:
            place = len(self.before) + max(self.rank.before - self.view.offset if self.rank else 0, 0)
            stops.insert(place, opened)
            stops = [stop for stop in stops if stop.pause != opened.pause or stop == opened]
        return [*[None] * len(self.before), *stops, *[None] * len(self.beyond)]

    @property
    def next(self) -> Stop | None:
        order = [*self.order, None]
        return order[order.index(self.opened) + 1] if self.opened else None


def read(view: View) -> Found:
    found = _page(view)
    for stop in map(Stop.of, found.items):
        if stop.pause == view.pause and view.at in (None, int(stop.at)):
            return replace(found, view=replace(view, at=int(stop.at)))
    rank = _rank(view) if view.pause else None
    page = last_page(rank.before + 1, PAGE_SIZE) if rank else view.page
    page = page if found.has_more else min(page, last_page(found.total, PAGE_SIZE))
    view = replace(view, page=page, at=rank.position if rank else None)
    return replace(found if view.page == found.view.page else _page(view), view=view, rank=rank)


def _rank(view: View) -> Rank | None:
    desk = session.desk()
    if view.view != "decided":
        return desk.inbox.rank(who(), view.pauses(who().name), view.pause, view.at)
    if view.at is None:
        return None
    return Rank(
        view.at, desk.inbox.decided(who(), source=view.source, search=view.search, limit=0, since=view.at).total
    )


def _page(view: View) -> Found:
    desk, offset, limit = session.desk(), max(view.offset - 1, 0), PAGE_SIZE + 2
    page: Page[Listed] | Page[Decision]
    if view.view == "decided":
        page = desk.inbox.decided(who(), source=view.source, search=view.search, limit=limit, offset=offset)
    else:
        page = desk.inbox.page(who(), replace(view.pauses(who().name), limit=limit, offset=offset))
    stops, start = [*map(Stop.of, page.items)], view.offset - offset
    end = start + PAGE_SIZE
    return Found(view, page.items[start:end], page.total, stops[:start], stops[end : end + 1], page.has_more)
