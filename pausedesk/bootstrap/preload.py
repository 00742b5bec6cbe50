"""Imported once, by the process that runners are forked from, so that no runner imports LangGraph itself."""

import gc
from importlib import import_module

# Modules never become garbage. Looking for some among them would take a third of the time of importing them.
gc.disable()
for name in ("bootstrap.desk", "connections.attached.connection"):
    import_module(f"pausedesk.{name}")
gc.freeze()
gc.enable()
