"""The entry point for `streamlit run dashboard/app.py`, which finds only a literal `app = st.App(...)`."""

from contextlib import ExitStack

import streamlit as st

from pausedesk.bootstrap import open_desk
from pausedesk.dashboard import server, shell
from pausedesk.settings import load_settings

_until_exit = ExitStack()
app = st.App(shell.main, **server.wiring(_until_exit.enter_context(open_desk(load_settings()))))
