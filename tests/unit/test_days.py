"""Spans of days in a zone, and how an export writes a time."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pausedesk.errors import BadInput
from pausedesk.history.export import lines
from pausedesk.models.days import Days

TOKYO, SHANGHAI = ZoneInfo("Asia/Tokyo"), ZoneInfo("Asia/Shanghai")
DAY = date(2026, 12, 29)


@pytest.mark.parametrize(
    ("zone", "day", "start", "hours"),
    [
        ("UTC", DAY, "2026-12-29 00:00", 24),
        ("Asia/Tokyo", DAY, "2026-12-28 15:00", 24),
        ("Europe/London", date(2026, 3, 29), "2026-03-29 00:00", 23),
        ("America/New_York", date(2026, 11, 1), "2026-11-01 04:00", 25),
        # The first has no midnight, and the second has two.
        ("America/Havana", date(2026, 3, 8), "2026-03-08 05:00", 23),
        ("America/Havana", date(2026, 11, 1), "2026-11-01 04:00", 25),
        # Its last hour comes twice.
        ("America/Santiago", date(2026, 4, 4), "2026-04-04 03:00", 25),
    ],
)
def test_a_day_is_what_the_zones_clocks_call_that_day(zone, day, start, hours):
    days, first, tick = Days(day, day, ZoneInfo(zone)), datetime.fromisoformat(f"{start}Z"), timedelta.resolution
    end = first + timedelta(hours=hours)
    assert [moment in days for moment in (first - tick, first, end - tick, end)] == [False, True, True, False]
    assert days.widened_to(days.zone) == days


def test_days_cannot_end_before_they_start_and_may_reach_the_calendars_ends():
    with pytest.raises(BadInput, match="The first day, 2026-12-30, is after the last, 2026-12-29"):
        Days(DAY + timedelta(days=1), DAY)
    everything = Days(date.min, date.max, TOKYO)
    assert (datetime.now(UTC) in everything, everything.widened_to(UTC)) == (True, Days())


def test_another_zone_gets_each_day_that_is_touched():
    before, after = DAY - timedelta(days=1), DAY + timedelta(days=1)
    assert Days(DAY, DAY, TOKYO).widened_to(SHANGHAI) == Days(before, DAY, SHANGHAI)
    assert Days(DAY, DAY).widened_to(SHANGHAI) == Days(DAY, after, SHANGHAI)
    assert Days(last=DAY).widened_to(SHANGHAI) == Days(None, after, SHANGHAI)


def test_an_export_writes_each_time_in_the_zone_with_its_offset():
    at, never = datetime(2026, 12, 28, 16, tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    rows, local = [{"at": at, "events": [{"at": at}], "day": DAY, "never": never}], "2026-12-29T01:00:00+09:00"
    for kind in ("csv", "jsonl"):
        text = "".join(lines(rows, kind, TOKYO))
        assert (text.count(local), '"2026-12-29"' in text, never.isoformat() in text) == (2, True, True)
        assert "".join(lines(rows, kind)).count("2026-12-28T16:00:00+00:00") == 2
