"""The approval desk for LangGraph. The names below are its whole public Python API."""

from pausedesk.approval import ask_approval
from pausedesk.models.approval import ApprovalAnswer, ApprovalRequest

__all__ = ["ApprovalAnswer", "ApprovalRequest", "ask_approval"]
