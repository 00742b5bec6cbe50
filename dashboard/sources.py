"""How pages show, choose and reach sources. On a desk with one source, none of it is seen."""

import re

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import session
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.desk.sources import Source
from pausedesk.errors import Unavailable

# A source with one of these words in its name has a mark that no other has.
_PRODUCTION = {"prod", "production", "prd", "live"}
_HUES = 5


def names() -> list[str]:
    """Empty if there is nothing to choose."""
    sources = session.desk().sources
    return sources.names if sources.are_several else []


def pill(name: str | None) -> Markup:
    if name not in names() or name is None:
        return Markup()
    is_production = not _PRODUCTION.isdisjoint(re.split("[-_]", name))
    style = "production" if is_production else f"hue-{names().index(name) % _HUES}"
    return tag(f"span.source.{style}", name, title=f"The source {name}")


def choose() -> str | None:
    if not names():
        return None
    return st.selectbox("Source", names(), None, placeholder="Any", key="source", bind="query-params", width=170)


def query(name: str | None) -> dict[str, str]:
    """For a link to one of its threads."""
    return {"source": name} if name and names() else {}


def ready(name: str) -> Source:
    """Raises at once for a source that is behind, so that it keeps no page waiting."""
    sources = session.desk().sources
    if sources.behind(name):
        raise Unavailable(f"The source {name} is behind, so this cannot be read just now")
    return sources[name]


def of_pause(pause_id: str) -> Source:
    return ready(session.desk().sources.name_of_pause(who(), pause_id))


def of_thread(thread_id: str) -> Source:
    """On a page whose URL names the source, where that is needed."""
    return session.desk().sources.of_thread(who(), thread_id, st.query_params.get("source"))
