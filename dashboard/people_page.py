"""For admins: invite people, and remove them."""

import streamlit as st

from pausedesk.dashboard import render, session, sessions_page
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.sessions_page import AdminList, Rows
from pausedesk.models.data import now
from pausedesk.store.desk.invited import Invited


def page() -> None:
    desk = session.desk()
    desk.access.require(who(), "administer")
    st.title("People", anchor=False)
    with st.form("invite", border=False, width=560):
        name = st.text_input("Name or address", max_chars=200)
        hint = "For someone who is invited already, leave this empty to make a new link and change nothing else."
        roles = st.multiselect("Roles", sorted(desk.access.roles - {"application"}), help=hint)
        teams = [team.strip() for team in st.text_input("Teams", placeholder="None").split(",") if team.strip()]
        is_asked = st.form_submit_button("Make a link", type="primary")
    with st.container(), session.showing_errors():
        if is_asked:
            invited, link = desk.invitations.invite(who(), name, roles, teams if roles or teams else None)
            until = render.moment(invited.expires_at)
            render.notice(
                f"Send this to {invited.person}. It works once, until {until}, and is not shown again.", "green"
            )
            st.code(link, None, wrap_lines=True)

    def rows() -> Rows:
        return {
            each.person: (each.person, " · ".join(filter(None, map(", ".join, (each.roles, each.teams)))), _link(each))
            for each in desk.invitations.all(who())
        }

    effect = "Removing someone ends their link, their sessions and these roles at once."
    people = AdminList("Invited", ("Person", "Roles and teams", "Link"), rows, "Remove", effect, _remove)
    sessions_page.draw(people, sessions_page.signed_in())


def _remove(name: str) -> None:
    session.desk().invitations.remove(who(), name)


def _link(invited: Invited) -> str:
    if invited.used_at:
        return f"Used {render.moment(invited.used_at)}"
    return f"{'Expired' if invited.expires_at <= now() else 'Unused, until'} {render.moment(invited.expires_at)}"
