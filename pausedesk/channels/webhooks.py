"""Sends the outbox's events to their endpoints, as Standard Webhooks. Each endpoint is a chore of its own."""

import json
import logging
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property, partial

import httpx
from standardwebhooks import Webhook

from pausedesk.errors import Finding
from pausedesk.models.data import digest, now
from pausedesk.plugin import Chore
from pausedesk.sections import WebhookSettings
from pausedesk.store.desk.events import Backlog, Event, Events

TIMEOUT_SECONDS = 15
ROUND_SECONDS = 10
SENDING = timedelta(minutes=1)
"""How long a process has to send an event. After that it is presumed dead, and another may send it."""
FIRST_RETRY, LONGEST_RETRY, LONGEST_HOLD = timedelta(seconds=5), timedelta(hours=1), timedelta(days=1)
# These say that the endpoint wants no other event for now either.
_SLOW_DOWN = (410, 429, 502, 504)


@dataclass(frozen=True)
class Webhooks:
    endpoints: Sequence[WebhookSettings]
    events: Events

    @property
    def chores(self) -> dict[str, Chore]:
        return {f"webhook {number}": Chore(1, partial(self._deliver, number)) for number in self._numbers}

    def backlogs(self) -> dict[int, Backlog]:
        """By each endpoint's number in the settings. Its URL can hold a secret, and is never shown."""
        return {number: self.events.backlog(self.endpoints[number - 1].target) for number in self._numbers}

    def check(self) -> list[Finding]:
        fix = "Check its URL, its secret and its own log. The events are kept, and tried again at least every day."
        return [
            Finding("problem", f"Webhook {number} {backlog.error}. Events that wait: {backlog.size:,}.", fix)
            for number, backlog in self.backlogs().items()
            if backlog.error
        ]

    @property
    def _numbers(self) -> range:
        return range(1, len(self.endpoints) + 1)

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(timeout=TIMEOUT_SECONDS, headers={"Content-Type": "application/json"})

    def _deliver(self, number: int) -> None:
        """A failure ends the round. It is not raised, because someone else's outage must not fail `/healthz`."""
        endpoint, end = self.endpoints[number - 1], time.monotonic() + ROUND_SECONDS
        self.events.catch_up(endpoint.target)
        while time.monotonic() < end and (event := self.events.take(endpoint.target, now() + SENDING)):
            wait, holds = min(FIRST_RETRY * 2 ** min(event.attempts, 20), LONGEST_RETRY) * random.uniform(0.8, 1), False
            try:
                response = self._send(endpoint, event)
            except httpx.HTTPError as failure:
                error = f"cannot be reached ({type(failure).__name__})"
            else:
                if response.is_success:
                    self.events.change(endpoint.target, event, sent_at=now(), error=None)
                    continue
                error, asked = f"answered {response.status_code}", _asked_wait(response)
                wait, holds = max(wait, asked), bool(asked) or response.status_code in _SLOW_DOWN
            self.events.change(endpoint.target, event, next_at=now() + wait, error=error, holds=holds)
            if event.attempts == 0:
                logging.getLogger("pausedesk").warning("Webhook %d %s; it will be tried again", number, error)
            return

    def _send(self, endpoint: WebhookSettings, event: Event) -> httpx.Response:
        body = json.dumps({"type": event.kind, "timestamp": event.created_at.isoformat(), "data": event.data})
        name, moment = f"msg_{digest([event.kind, event.key])}", now()
        signatures = (Webhook(secret).sign(name, moment, body) for secret in endpoint.secrets)
        headers = {
            "webhook-id": name,
            "webhook-timestamp": str(int(moment.timestamp())),
            "webhook-signature": " ".join(signatures),
        }
        # The answer's body is never read, so an endless one costs nothing.
        with self._http.stream("POST", endpoint.url.get_secret_value(), content=body, headers=headers) as response:
            return response


def _asked_wait(response: httpx.Response) -> timedelta:
    """`Retry-After` holds seconds or a date. An endpoint that says it is gone is asked once a day."""
    if response.status_code == 410:
        return LONGEST_HOLD
    with suppress(ValueError, TypeError, OverflowError):
        asked = response.headers.get("retry-after", "0")
        return min(
            timedelta(seconds=int(asked)) if asked.isdigit() else parsedate_to_datetime(asked) - now(), LONGEST_HOLD
        )
    return timedelta()
