"""The API's bearer tokens."""

from dataclasses import dataclass

from pausedesk.desk.parts import Parts


@dataclass(frozen=True, kw_only=True)
class Tokens:
    parts: Parts
