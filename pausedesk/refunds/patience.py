"""Waits out a provider that asks for fewer calls, for work that cannot simply be booked for later."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from pausedesk.models.refunds.interfaces import ProviderUnavailable

T = TypeVar("T")
WAITS_SECONDS = (0.5, 1, 2, 4, 8, 16)


class Busy(ProviderUnavailable):
    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message, "busy")
        self.seconds = seconds
        """No call is worth making sooner."""


def patiently(call: Callable[[], T]) -> T:
    for seconds in WAITS_SECONDS:
        try:
            return call()
        except Busy as busy:
            time.sleep(busy.seconds + seconds * random.uniform(0.5, 1))
    return call()
