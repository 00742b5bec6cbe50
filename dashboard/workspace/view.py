"""What the workspace shows, which is all in its URL."""

from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from pausedesk.dashboard.session import page_number
from pausedesk.models.data import storable
from pausedesk.models.inbox import PauseQuery, Sort

PAGE_SIZE = 20
VIEWS = {"waiting": "Waiting", "mine": "Mine", "overdue": "Overdue", "trouble": "Trouble", "decided": "Decided"}
SORTS: dict[Sort, str] = {
    "oldest": "Oldest first",
    "newest": "Newest first",
    "amount": "Largest amount",
    "risk": "Highest risk",
    "due": "Due soonest",
}
RISKS = ("high", "medium", "low")


@dataclass(frozen=True, kw_only=True)
class View:
    view: str = "waiting"
    source: str = ""
    search: str = ""
    sort: Sort = "oldest"
    risk: str = ""
    currency: str = ""
    graph: str = ""
    page: int = 1
    pause: str = ""
    at: int | None = None
    """The position that the pause had in the list when it was opened. "Next" goes on from there, whatever has gone."""
    whole: str = ""
    """The pause whose values are shown however large they are."""

    @classmethod
    def of(cls, query: str) -> Self:
        """Whatever a link has that makes no sense is ignored."""
        given = {key: storable(value[:200]) for key, value in parse_qsl(query)}
        view, at = given.get("view", ""), given.get("at", "")
        return cls(
            view=view if view in VIEWS else "waiting",
            sort=next((sort for sort in SORTS if sort == given.get("sort")), "oldest"),
            risk=given["risk"] if given.get("risk") in RISKS else "",
            page=page_number(given.get("page", "")),
            at=int(at) if at.isdecimal() and int(at) < 2**63 and given.get("pause") else None,
            **{key: given.get(key, "") for key in ("source", "search", "currency", "graph", "pause", "whole")},
        )

    @property
    def query(self) -> str:
        usual = vars(View())
        return urlencode({key: value for key, value in vars(self).items() if value != usual[key]})

    @property
    def offset(self) -> int:
        return (self.page - 1) * PAGE_SIZE

    @property
    def filters(self) -> int:
        return sum(map(bool, (self.risk, self.currency, self.graph)))

    def link(self, **changes: Any) -> str:
        """To the same list with these changes, and with no request open unless they name one."""
        return f"?{replace(replace(self, pause='', at=None, whole=''), **changes).query}"

    def pauses(self, person: str) -> PauseQuery:
        return PauseQuery(
            source=self.source or None,
            lanes=("trouble",) if self.view == "trouble" else ("waiting",),
            claimed_by=person if self.view == "mine" else None,
            overdue=self.view == "overdue",
            search=self.search,
            sort=self.sort,
            risk=self.risk or None,
            currency=self.currency or None,
            graph=self.graph or None,
            limit=0,
        )
