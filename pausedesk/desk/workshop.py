"""The loaded graphs, and checks of the set-up."""

from dataclasses import dataclass

from pausedesk.desk.parts import Parts


@dataclass(frozen=True, kw_only=True)
class Workshop:
    parts: Parts
