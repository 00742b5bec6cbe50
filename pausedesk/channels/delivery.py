"""The one loop that sends what an outbox holds, and tries again. A channel is a `Sender`."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from pausedesk.store.desk.outbox import Outbox, OutboxItem

ROUND_SECONDS = 10
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=5), timedelta(minutes=15)


@dataclass(frozen=True)
class Sending:
    """What came of one message."""

    error: str | None = None
    again: bool = False
    rest: timedelta | None = None
    """The target wants nothing at all until the next try, and that no sooner than this."""


class Sender(Protocol):
    @property
    def target(self) -> str:
        """Its name in the outbox."""

    def take(self) -> Sequence[OutboxItem]:
        """Take the items of its next message from the outbox, if one is due."""

    def send(self, items: Sequence[OutboxItem]) -> Sending: ...


def deliver(outbox: Outbox, sender: Sender) -> bool:
    """Send for one round. A message that must be sent again ends it, and gives False."""
    end = time.monotonic() + ROUND_SECONDS
    while time.monotonic() < end and (items := sender.take()):
        if not (sending := sender.send(items)).again:
            outbox.release(sender.target, items, sending.error, wait=None)
            continue
        failures = min(max(item.attempts for item in items), 20)
        wait = min(FIRST_RETRY * 2 ** (failures - 1), LONGEST_RETRY) * random.uniform(0.8, 1)
        outbox.release(
            sender.target, items, sending.error, max(wait, sending.rest or wait), holds=sending.rest is not None
        )
        return False
    return True
