"""The audit trail and receipts."""

from dataclasses import dataclass

from pausedesk.desk.parts import Parts


@dataclass(frozen=True, kw_only=True)
class Evidence:
    parts: Parts
