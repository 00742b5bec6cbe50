"""Background threads that repeat a piece of work, and survive its failures."""

import threading
import time
from collections.abc import Callable

from pausedesk.errors import ShuttingDown, described, log_failure
from pausedesk.models.threads import DEFAULT_SOURCE

RETRY_SECONDS = 1.0
# A call that has lasted this long counts as stalled.
STALL_SECONDS = 180


class Activity:
    """A piece of background work, as far as others need to know of it."""

    def __init__(self, name: str, stall: Callable[[], str | None] = lambda: None) -> None:
        self.name = name
        self.source: str | None = None
        """The source that it works for, if only for one."""
        self.error: str | None = None
        """Why the last call failed, if it did."""
        self._stall = stall

    @property
    def title(self) -> str:
        return self.name if self.source in (None, DEFAULT_SOURCE) else f"{self.name} of {self.source}"

    @property
    def problem(self) -> str | None:
        return self._stall() or self.error

    def attempt(self, work: Callable[[], object]) -> object:
        """The work's result, or False if it fails. A failure is logged once, however often it repeats."""
        try:
            result, self.error = work(), None
        except ShuttingDown:
            result = False
        # This is never the main thread, so even a `KeyboardInterrupt` comes from the work and not from a person.
        except BaseException as error:
            if (text := described(error)) != self.error:
                log_failure(self.title, error)
            result, self.error = False, text
        return result


class Loop(Activity):
    """Calls `work` every `seconds`, and at once if it returns true or `wake` is set."""

    def __init__(
        self,
        name: str,
        seconds: float,
        work: Callable[[], object],
        wake: threading.Event | None = None,
        slow: float | None = None,
    ) -> None:
        super().__init__(name, self._overdue)
        self._called_at = time.monotonic()
        self._seconds, self._slow = seconds, slow or STALL_SECONDS
        self.work, self.activities = work, list[Activity]([self])
        self._wake = wake or threading.Event()
        self.is_stopping = False
        self.grace: float | None = None
        """How long `stop` waits for a call to end."""
        self._thread = threading.Thread(target=self._run, name=f"pausedesk-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> None:
        """Make no further call."""
        self.is_stopping = True
        self._wake.set()

    def stop(self) -> None:
        self.finish()
        self._thread.join(self.grace)

    def _overdue(self) -> str | None:
        late = not self.is_stopping and time.monotonic() - self._called_at > self._seconds + self._slow
        return f"It has not finished a round for {self._slow} seconds" if late else None

    def _run(self) -> None:
        while True:
            self._wake.clear()
            self._called_at = time.monotonic()
            if self.is_stopping:
                return
            if not self.attempt(self.work) and not self.is_stopping:
                self._wake.wait(max(self._seconds, RETRY_SECONDS if self.error else 0))
