"""Notifications."""

from dataclasses import dataclass

from pausedesk.desk.parts import Parts


@dataclass(frozen=True, kw_only=True)
class Notices:
    parts: Parts

    def deliver(self) -> None:
        """Send what is due."""
