"""The queue: its views, filters, totals and rows."""

from collections.abc import Mapping

from markupsafe import Markup

from pausedesk.dashboard import render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import icon, join, tag
from pausedesk.dashboard.workspace import rows
from pausedesk.dashboard.workspace.frame import icon_button
from pausedesk.dashboard.workspace.order import Found
from pausedesk.dashboard.workspace.view import PAGE_SIZE, RISKS, SORTS, VIEWS, View
from pausedesk.models.data import now
from pausedesk.models.inbox import PauseQuery

_EMPTY = {
    "waiting": "Nothing is waiting.",
    "mine": "You have claimed nothing.",
    "overdue": "Nothing is overdue.",
    "trouble": "No thread has failed or is stuck.",
    "decided": "Nothing has been decided yet.",
}


def regions(found: Found) -> dict[str, Markup]:
    view = found.view
    may_pick = view.view != "decided" and session.desk().access.may(
        who(), "retry" if view.view == "trouble" else "decide"
    )
    listing = tag(
        "ul",
        *rows.html(found.items, view, may_pick=may_pick),
        data_list=f"{who().name} {view.link(page=1)}",
        data_view=f"{who().name} {view.view}",
        data_offset=view.offset,
        data_total=found.total,
        data_more="+" * found.has_more,
    )
    empty = Markup() if found.items else _empty(view)
    return {
        "head": _head(view),
        "tools": _tools(found, may_pick=may_pick),
        "rows": listing + empty,
        "foot": _foot(found),
        "vacant": empty,
    }


def _head(view: View) -> Markup:
    desk, tabs = session.desk(), []
    for name, title in VIEWS.items():
        count = (
            name != "decided" and desk.inbox.page(who(), View(view=name, source=view.source).pauses(who().name)).total
        )
        badge = tag("span.count.red" if name in ("overdue", "trouble") else "span.count", f"{count:,}") if count else ""
        link = view.link(view=name, page=1)
        tabs.append(tag("a", title, " ", badge, href=link, aria_current="page" if name == view.view else None))
    top = tag(
        "header.top",
        tag("h1", "Inbox"),
        session.extension().badge(),
        tag("span.gap"),
        icon_button("keyboard", "Keyboard help", data_help=True),
    )
    return (
        top
        + tag("nav.tabs", *tabs, aria_label="Views")
        + join([_sources(view), session.extension().troubles(), _filters(view)])
    )


def _sources(view: View) -> Markup:
    def link(name: str) -> Markup:
        behind = render.pill("behind", "orange") if name and session.desk().sources.behind(name) else None
        current = "true" if name == view.source else None
        return tag("a", sources.pill(name) or "All", behind, href=view.link(source=name, page=1), aria_current=current)

    return (
        tag("nav.sources", *map(link, ["", *names]), aria_label="Sources") if (names := sources.names()) else Markup()
    )


def _filters(view: View) -> Markup:
    desk = session.desk()
    box = tag("input", type="search", name="search", placeholder="Search", aria_label="Search", maxlength=200)
    search = tag("label.search", icon("search"), box, tag("kbd", "/", aria_hidden="true"))
    if view.view == "decided":
        return tag("form.filters", search, role="search", autocomplete="off")
    currencies = [*desk.inbox.totals(who(), PauseQuery(lanes=("waiting", "trouble"))).amounts, view.currency]
    opened = (each for each in desk.sources.opened(who()) if view.source in ("", each.name))
    graphs = [name for each in opened for name in each.registry.graphs]
    choices = tag(
        "div.choices",
        _select("Sort", "sort", {"" if sort == "oldest" else sort: title for sort, title in SORTS.items()}),
        _select("Risk", "risk", {risk: risk.capitalize() for risk in RISKS}),
        _select("Currency", "currency", {code: code for code in currencies}),
        _select("Graph", "graph", {name: name for name in (*graphs, view.graph)}),
    )
    count = tag("span.count", view.filters) if view.filters else ""
    more = tag("details", tag("summary.button", icon("tune"), count, aria_label="Sort and filter"), choices)
    return tag("form.filters", search, more, role="search", autocomplete="off")


def _select(title: str, name: str, options: Mapping[str, str]) -> Markup:
    listed = (tag("option", label or "Any", value=value) for value, label in {"": "", **options}.items())
    return tag("div.field", tag("label", title, for_=f"pd-{name}"), tag("select", *listed, name=name, id=f"pd-{name}"))


def _tools(found: Found, *, may_pick: bool) -> Markup:
    view, counted = found.view, render.count(found.total, "decision" if found.view.view == "decided" else "request")
    words = ["Over " * found.has_more + counted]
    if view.view != "decided":
        totals = session.desk().inbox.totals(who(), view.pauses(who().name))
        words += [render.money(amount, currency) for currency, amount in totals.amounts.items()]
    summary = tag("span.summary", " · ".join(words), title=" · ".join(words))
    if not (may_pick and found.items):
        return summary
    verbs = {"continue": "Retry"} if view.view == "trouble" else {"approve": "Approve", "reject": "Reject"}
    picked = tag(
        "form.picked",
        tag("span", id="pd-picked", role="status"),
        *(tag("button.button.small", f"{verb}…", name="do", value=f"plan {action}") for action, verb in verbs.items()),
        icon_button("close", "Clear the selection", data_clear=True),
    )
    return (
        tag("label.pick", tag("input", type="checkbox", id="pd-all", aria_label="Select this page")) + summary + picked
    )


def _foot(found: Found) -> Markup:
    desk, view, start = session.desk(), found.view, found.view.offset
    opened = desk.sources.opened(who())
    news = [f"{starting:,} starting"] if (starting := sum(each.launcher.starting(who()) for each in opened)) else []
    for source in opened:
        if not desk.sources.behind(source.name) and (scan := source.indexer.progress()):
            is_listed, whose = source.indexer.lists_every_pause(), f"{source.name}: " * desk.sources.are_several
            reading = (
                "Every request is listed. Reading finished threads" if is_listed else "Reading the checkpoint store"
            )
            news.append(f"{whose}{reading}: {scan[0] / max(scan[1], 1):.0%}")
    pager = []
    if found.total > PAGE_SIZE:
        pager = [tag("span", f"{start + 1:,}–{start + len(found.items):,} of {found.total:,}{'+' * found.has_more}")]
        for label, symbol, step in (("Previous page", "chevron_left", -1), ("Next page", "chevron_right", 1)):
            there = found.before if step < 0 else found.beyond
            link = {"href": view.link(page=view.page + step)} if there else {"role": "link", "aria_disabled": "true"}
            pager.append(tag("a.button.quiet.square", icon(symbol), aria_label=label, **link))
    held = tag("span.paused", "The list has changed, and waits for the pointer to leave.")
    return join([held, tag("span.news", " · ".join(news) or f"Times in {render.local(now()):%Z}"), *pager])


def _empty(view: View) -> Markup:
    if view.search or (view.filters and view.view != "decided"):
        clear = tag("a.button", "Clear the filters", href=View(view=view.view).link())
        return tag("div.empty", icon("search_off"), tag("h2", "Nothing matches."), clear)
    more = Markup()
    if view.view == "waiting" and (offer := session.extension().empty_inbox()):
        button = tag("button.button.primary", offer.button, name="do", value="accept")
        more = tag("p", offer.text) + tag("form", button, tag("div.error", role="alert"))
    return tag("div.empty", icon("task_alt"), tag("h2", _EMPTY[view.view]), more)
