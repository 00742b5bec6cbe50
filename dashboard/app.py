"""The entry point for `streamlit run dashboard/app.py`, which finds only a literal `app = st.App(...)`."""

from contextlib import ExitStack

import streamlit as st

from pausedesk.bootstrap.desk import open_desk, pool_for
from pausedesk.dashboard import server, shell
from pausedesk.errors import BadInput, DeskError
from pausedesk.settings import load_settings

_until_exit = ExitStack()
try:
    # Here Streamlit's own options set the address, and without one it listens on every interface.
    _settings = load_settings(host=st.get_option("server.address") or "0.0.0.0", port=st.get_option("server.port"))
    _settings.check_address()
    if _settings.proxy:
        raise BadInput("`streamlit run` cannot tell a proxy from other peers: use `pausedesk serve`")
    _wiring = server.wiring(_until_exit.enter_context(open_desk(_settings, pool=pool_for(_settings))))
except DeskError as error:
    raise SystemExit(f"Error: {error}") from None
app = st.App(shell.main, **_wiring)
