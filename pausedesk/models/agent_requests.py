"""A tool call that an agent has sent by the Agent Approval Protocol."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

RequestStatus = Literal["pending", "approved", "denied", "expired", "cancelled"]


@dataclass(frozen=True, kw_only=True)
class AgentRequest:
    id: str
    """Also its thread's."""
    caller: str
    key: str
    """A hash of its idempotency key."""
    team: str | None
    submission: dict[str, Any]
    """As it was sent."""
    created_at: datetime
    deadline_at: datetime
    due_at: datetime | None
    """While it is open, until when it waits: for a decision, then to be consumed, then for its outcome."""
    status: RequestStatus = "pending"
    decided_at: datetime | None = None
    note: str | None = None
    """The decision's reason."""
    consumed_at: datetime | None = None
    consumed_key: str | None = None
    outcome: dict[str, str] | None = None
    reported_at: datetime | None = None
    closed_at: datetime | None = None
    trouble: str | None = None
    """What people must be told of it."""
    is_erased: bool = False
    """Its key stays, so that a repeat is not taken for a new call."""
