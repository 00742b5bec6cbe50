"""Notifications of new, overdue and failed items. A message holds counts and links, and nothing that anyone wrote."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from pausedesk.channels.senders import Sender
from pausedesk.errors import BadInput, DeskError, Finding
from pausedesk.models.data import digest, now
from pausedesk.rules.access import Access
from pausedesk.sections import NotifySettings
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.notices import Audience, Batch, Outbox, Topic
from pausedesk.threads.indexer import Indexer

# Items are sent together once none has arrived for QUIET, or after LONGEST_BURST at the latest. While launches are
# queued, as in an import, the message waits up to LONGEST_IMPORT for them.
QUIET = timedelta(seconds=3)
LONGEST_BURST = timedelta(minutes=1)
LONGEST_IMPORT = timedelta(minutes=15)

SENDING = timedelta(minutes=2)
"""How long a process has to send a message. After that it is presumed dead, and another may send it."""
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=5), timedelta(minutes=15)
MOST_TRIES_FOR_SEVERAL = 8
"""For a URL with several recipients, some of whom may be getting each try though Apprise does not say so."""
MAX_LINKS = 5


@dataclass(frozen=True)
class Notices:
    settings: Sequence[NotifySettings]
    access: Access
    public_url: str
    outbox_at: Callable[[datetime], Outbox]
    database: Database
    indexer: Indexer
    graphs: Collection[str]
    _collected: dict[str, Any] = field(default_factory=dict)
    """For each target, the outbox's mark when it was last brought up to date."""

    def check(self) -> None:
        """Raises if the `notify` setting cannot work. Sends nothing."""
        _ = self._targets

    def findings(self) -> list[Finding]:
        outbox, fix = self.outbox_at(now()), "Check the URL and each of its recipients."
        return [
            Finding("problem", f"The last message to {sender.name} failed. {error}", fix)
            for target, (sender, _) in self._targets.items()
            if (error := outbox.last_error(target))
        ]

    def deliver(self) -> None:
        """Send each target at most one message. Raises if one fails; it is tried again later."""
        # Wait while a store is being indexed for the first time, so that all of its pauses go into one message.
        if not self._targets or self.indexer.progress():
            return
        failed = [
            sender.name for key, (sender, audience) in self._targets.items() if not self._send_to(key, sender, audience)
        ]
        if failed:
            raise DeskError(f"A notification could not be sent to {' and '.join(failed)}; it will be tried again")

    def _send_to(self, target: str, sender: Sender, audience: Audience) -> bool:
        outbox = self.outbox_at(moment := now())
        if self._collected.get(target) != (mark := outbox.mark()):
            outbox.collect(target, audience)
            self._collected[target] = mark
        if not (batch := outbox.batch(target)) or not self._is_due(batch, outbox, moment):
            return True
        with self.database.write():
            if outbox.batch(target) != batch or self.indexer.progress():
                return True
            # Collect once more. The mark follows the indexer's polls, so it can miss the last items of an import.
            outbox.collect(target, audience)
            items = outbox.take(target, until := moment + SENDING)
        if not items:
            return True
        sending = sender.send(*message(items, self.public_url))
        if sending.reached_some or (sender.recipients > 1 and batch.attempts + 1 >= MOST_TRIES_FOR_SEVERAL):
            outbox.release(target, until, sent_at=now(), error=sending.error)
            return True
        wait = min(FIRST_RETRY * 2 ** min(batch.attempts, 10), LONGEST_RETRY)
        outbox.release(target, until, next_at=now() + wait, error=sending.error)
        return False

    def _is_due(self, batch: Batch, outbox: Outbox, moment: datetime) -> bool:
        waited = moment - batch.first_at
        if moment < batch.next_at or (moment - batch.last_at < QUIET and waited < LONGEST_BURST):
            return False
        if batch.overdue or waited >= LONGEST_IMPORT:
            return True
        # A digest waits for running launches as well as queued ones. A message of a few items waits only for queued
        # ones, so that one slow launch cannot delay it.
        return not outbox.has_launches(self.graphs, running=batch.size > MAX_LINKS)

    @cached_property
    def _targets(self) -> dict[str, tuple[Sender, Audience]]:
        """The key is a hash of the URL, because the URL is a secret."""
        targets, kinds = {}, {topic.kind for topic in self.outbox_at(now()).topics}
        for number, entry in enumerate(self.settings, 1):
            name, url = f"entry {number} of notify", entry.url.get_secret_value()
            for given, known in ((entry.events, kinds), (entry.roles, self.access.roles)):
                if unknown := (given or frozenset()) - known:
                    raise BadInput(f"Bad setting: {name}: {min(unknown)!r} is none of {', '.join(sorted(known))}")
            # Two entries may give one URL two sets of limits.
            key = digest(url) if digest(url) not in targets else digest([url, number])
            by_default = not {"reviewer", "admin"}.isdisjoint(entry.roles or ())
            targets[key] = Sender(url, name), Audience(entry.teams, entry.roles, by_default, entry.events)
        return targets


def message(items: list[tuple[Topic, str]], url: str) -> tuple[str, str]:
    """A title and a body: a link to each item, or to the inbox if there are many."""
    counts = Counter(topic.noun for topic, _ in items)
    summary = ", ".join(f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items())
    links = {url + topic.link.format(item): topic.noun for topic, item in items}
    lines = [f"{noun.capitalize()}: {link}" for link, noun in links.items()]
    return f"Pausedesk: {summary}", "\n".join(lines if len(lines) <= MAX_LINKS else [f"Open the inbox: {url}/"])
