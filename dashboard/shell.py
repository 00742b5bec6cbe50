"""The frame around every page: navigation, the sidebar and messages."""

from pathlib import Path

import streamlit as st

from pausedesk.dashboard import (
    erasure_page,
    graph_page,
    identity,
    launcher,
    people_page,
    render,
    session,
    sessions_page,
    sources,
)
from pausedesk.dashboard.extension import PageSpec
from pausedesk.dashboard.history import audit, insights, policy, rerun, thread, threads
from pausedesk.dashboard.workspace import page as workspace

HERE = Path(__file__).parent
_OWN_SHEETS = sorted((HERE / "workspace").glob("*.css"))
_OTHER_SHEETS = sorted({*HERE.glob("*/*.css")} - {*_OWN_SHEETS}, key=lambda sheet: sheet.name)
# The workspace gets none of the other pages' rules, which would have the browser restyle all of it at every change.
WORKSPACE_STYLE, STYLE = (
    f"<style>{''.join(sheet.read_text() for sheet in sheets)}</style>"
    for sheets in ([HERE / "style.css", *_OWN_SHEETS], [*_OTHER_SHEETS, HERE / "style.css"])
)
SIDEBAR_WIDTH = 248
LOGO = (HERE / "logo.svg").read_text()


def main() -> None:
    st.set_page_config(
        page_title="Pausedesk",
        page_icon=LOGO.replace('width="160"', 'width="32"').replace("160 32", "32 32"),
        layout="wide",
        initial_sidebar_state=SIDEBAR_WIDTH,
    )
    st.logo(LOGO, size="large")
    obstacle, desk = identity.obstacle(), session.desk()
    person = None if obstacle else identity.who()
    specs: dict[str, PageSpec] = {
        "inbox": (workspace.draw, "inbox", "read"),
        # Notifications link to this path.
        "review": (workspace.draw, "rule", None),
        **session.extension().pages,
        "threads": (threads.page, "history", "read"),
        "thread": (thread.page, "timeline", None),
        "comparison": (rerun.page, "compare_arrows", None),
        "insights": (insights.page, "monitoring", "read"),
        "policy": (policy.page, "gavel", "read"),
        "audit": (audit.page, "verified", "read"),
        "graphs": (graph_page.page, "account_tree", "read"),
        "erasure": (erasure_page.page, "ink_eraser", "administer"),
        **({"sessions": (sessions_page.page, "badge", "administer")} if desk.settings.oidc else {}),
        **({"people": (people_page.page, "group", "administer")} if desk.settings.invitations else {}),
    }
    pages = st.session_state["pages"] = {
        name: st.Page(
            draw,
            title=name.capitalize(),
            icon=f":material/{icon}:",
            url_path=name,
            default=name == "inbox",
            visibility="visible" if needs and person and desk.access.may(person, needs) else "hidden",
        )
        for name, (draw, icon, needs) in specs.items()
    }
    # The pages are registered even for a visitor who is not signed in. Otherwise Streamlit would drop the path of their
    # link from the URL.
    page = st.navigation(list(pages.values()), position="hidden" if obstacle else "sidebar", expanded=True)
    st.html(WORKSPACE_STYLE if page.title in ("Inbox", "Review") and not obstacle else STYLE)
    if obstacle:
        workspace.drop_commands()
        identity.no_access_page(obstacle)
        return
    identity.remember()
    with st.sidebar, session.showing_errors():
        identity.sidebar()
        launcher.sidebar()
    # The container is always there, so that a warning does not make Streamlit build the page's elements again.
    with st.container(key="problems"):
        if problems := _problems():
            # One of several sources is marked as behind where it is listed, and must not cover the others' requests.
            is_open = any(loop.problem and loop.source not in sources.names() for loop in session.process.loops)
            render.problems(problems, is_open=is_open)
    with session.showing_errors():
        page.run()


_EFFECTS = {
    "index": "The lists are behind, and recorded decisions wait.",
    "settings": "A change of settings has not taken effect.",
    "other desk": "Nothing can be decided here.",
}


def _problems() -> list[str]:
    desk = session.desk()
    # The text of a problem can quote any team's thread, so with sign-in only admins see it.
    in_full = not desk.settings.has_sign_in or desk.access.may(identity.who(), "administer")
    failing = (loop for loop in reversed(session.process.loops) if loop.problem)
    loops = {(loop.source, loop.problem if in_full else "An admin sees why."): loop for loop in failing}
    retried = "Background work is failing, and is being retried."
    return [
        f"{source}: " * (source in sources.names()) + f"{_EFFECTS.get(loop.name, retried)} {problem}"
        for (source, problem), loop in loops.items()
    ]
