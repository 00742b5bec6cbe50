"""A span of days in a time zone."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from pausedesk.errors import BadInput


@dataclass(frozen=True)
class Days:
    """Both days are included, and None is no limit."""

    first: date | None = None
    last: date | None = None
    zone: tzinfo = UTC

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise BadInput(f"The first day, {self.first}, is after the last, {self.last}")

    def __bool__(self) -> bool:
        """Whether it has a limit."""
        return bool(self.first or self.last)

    def __contains__(self, moment: datetime) -> bool:
        return (not self.start or self.start <= moment) and (not self.end or moment < self.end)

    def __str__(self) -> str:
        limits = " ".join(f"{word} {day}" for word, day in (("from", self.first), ("to", self.last)) if day)
        return f"{limits} ({self.zone})" if limits else "all days"

    @property
    def start(self) -> datetime | None:
        return datetime.combine(self.first, time.min, self.zone) if self.first and self.first > date.min else None

    @property
    def end(self) -> datetime | None:
        """The first moment after it. When the clocks change, a day does not have 24 hours."""
        return Days(self.last + timedelta(days=1), zone=self.zone).start if self.last and self.last < date.max else None

    def widened_to(self, zone: tzinfo) -> "Days":
        """The days of another zone that these touch."""
        first, last = self.start, self.end and self.end.astimezone(UTC) - timedelta.resolution
        return Days(first and first.astimezone(zone).date(), last and last.astimezone(zone).date(), zone)


ALL_DAYS = Days()
