"""Figures on the desk's work."""

from dataclasses import dataclass

from pausedesk.desk.parts import Parts


@dataclass(frozen=True, kw_only=True)
class Insights:
    parts: Parts
