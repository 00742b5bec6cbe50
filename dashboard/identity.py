"""Who is at the browser."""

import streamlit as st

from pausedesk.dashboard import session
from pausedesk.models.people import Person
from pausedesk.settings import LOCAL_PEOPLE


def who() -> Person:
    """The person behind this run or callback."""
    return session.desk().settings.local_person(st.session_state.get("person") or next(iter(LOCAL_PEOPLE)))


def sidebar() -> None:
    """Say who is acting. With no sign-in, the person picks."""
    names = list(dict.fromkeys([*LOCAL_PEOPLE, *session.desk().settings.people]))
    st.selectbox("Acting as", names, key="person", help="There is no sign-in, so anyone here can act as anyone.")
