"""Takes reviewers' decisions from a Pausedesk, and guards the LangGraph runs that carry them out."""

from importlib import import_module

from pausedesk_client._calls import DeskError
from pausedesk_client._desks import AsyncDesk, Desk
from pausedesk_client._guard.orders import Refused
from pausedesk_client._guard.proof import why_not_guarded
from pausedesk_client._records import Decision, Status

__all__ = ["AsyncDesk", "Decision", "Desk", "DeskError", "Refused", "Status", "guard"]


def guard() -> None:
    """Guard the runs that a desk sends to this server. Call it in a graph's module; it covers the whole process."""
    if why := why_not_guarded():
        raise DeskError("unguarded", why)
    import_module("pausedesk_client._serving")
