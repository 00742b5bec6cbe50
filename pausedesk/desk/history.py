"""Browsing threads and their checkpoints."""

from dataclasses import dataclass

from pausedesk.desk.parts import Parts


@dataclass(frozen=True, kw_only=True)
class History:
    parts: Parts
