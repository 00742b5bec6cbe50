"""Sends the outbox's events to their endpoints, as Standard Webhooks. Each endpoint is a chore of its own."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property

import httpx
from standardwebhooks import Webhook

from pausedesk.channels.delivery import Sending, deliver
from pausedesk.errors import Finding
from pausedesk.models.data import digest, now
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.plugin import Chore
from pausedesk.sections import WebhookSettings
from pausedesk.store.desk.events import Events
from pausedesk.store.desk.outbox import Backlog, OutboxItem

TIMEOUT_SECONDS = 15
LONGEST_REST = timedelta(days=1)
# These say that the endpoint wants no other event for now either.
_SLOW_DOWN = (429, 502, 504)


@dataclass(frozen=True)
class Webhooks:
    """Those of one source."""

    events: Events

    @property
    def chores(self) -> dict[str, Chore]:
        endpoints = (_Endpoint(number, each, self.events) for number, each in self.events.endpoints.items())
        return {f"webhook {each.number}": Chore(1, each.deliver) for each in endpoints}

    def backlogs(self) -> dict[int, Backlog]:
        """By each endpoint's number in the settings."""
        return {number: self.events.outbox.backlog(each.target) for number, each in self.events.endpoints.items()}

    def check(self) -> list[Finding]:
        fix = "Check its URL, its secret and its own log. The events are kept, and tried again at least every day."
        return [
            Finding("problem", f"Webhook {number} {backlog.error}. Events that wait: {backlog.size:,}.", fix)
            for number, backlog in self.backlogs().items()
            if backlog.error
        ]


@dataclass(frozen=True)
class _Endpoint:
    number: int
    settings: WebhookSettings
    events: Events

    @property
    def target(self) -> str:
        return self.settings.target

    def deliver(self) -> None:
        """A failure is not raised, because someone else's outage must not fail `/healthz`."""
        self.events.catch_up(self.settings)
        deliver(self.events.outbox, self)

    def take(self) -> list[OutboxItem]:
        return self.events.outbox.take_next(self.target)

    def send(self, items: Sequence[OutboxItem]) -> Sending:
        [event], rest = items, None
        try:
            if (response := self._post(event, self.events.outbox.source)).is_success:
                return Sending()
            error, rest = f"answered {response.status_code}", _asked_rest(response)
        except httpx.HTTPError as failure:
            error = f"cannot be reached ({type(failure).__name__})"
        if event.attempts == 1:
            logging.getLogger("pausedesk").warning("Webhook %d %s; it will be tried again", self.number, error)
        return Sending(error, again=True, rest=rest)

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(timeout=TIMEOUT_SECONDS, headers={"Content-Type": "application/json"})

    def _post(self, event: OutboxItem, source: str) -> httpx.Response:
        data, moment = {"source": source, **event.data}, now()
        body = json.dumps({"type": event.kind, "timestamp": event.created_at.isoformat(), "data": data})
        name = f"msg_{digest([event.kind, event.key, *([] if source == DEFAULT_SOURCE else [source])])}"
        signatures = (Webhook(secret).sign(name, moment, body) for secret in self.settings.secrets)
        headers = {
            "webhook-id": name,
            "webhook-timestamp": str(int(moment.timestamp())),
            "webhook-signature": " ".join(signatures),
        }
        # The answer's body is never read, so an endless one costs nothing.
        with self._http.stream("POST", self.settings.url.get_secret_value(), content=body, headers=headers) as response:
            return response


def _asked_rest(response: httpx.Response) -> timedelta | None:
    """`Retry-After` holds seconds or a date. An endpoint that says it is gone is asked once a day."""
    if response.status_code == 410:
        return LONGEST_REST
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        asked = response.headers["retry-after"]
        wait = timedelta(seconds=int(asked)) if asked.isdigit() else parsedate_to_datetime(asked) - now()
        return min(wait, LONGEST_REST)
    return timedelta() if response.status_code in _SLOW_DOWN else None
