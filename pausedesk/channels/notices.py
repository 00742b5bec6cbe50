"""Notifications of new, overdue and failed items. A message holds counts and links, and nothing that anyone wrote."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from pausedesk.channels.apprise_urls import AppriseUrl
from pausedesk.channels.delivery import Sending, deliver
from pausedesk.errors import BadInput, DeskError, Finding
from pausedesk.models.data import digest, now
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.sections import NotifySettings
from pausedesk.store.desk.notices import Audience, Topic, Topics
from pausedesk.store.desk.outbox import OutboxItem
from pausedesk.threads.indexer import Indexer

# Items are sent together once none has arrived for QUIET, or after LONGEST_BURST at the latest. While launches are
# queued, as in an import, the message waits up to LONGEST_IMPORT for them.
QUIET = timedelta(seconds=3)
LONGEST_BURST = timedelta(minutes=1)
LONGEST_IMPORT = timedelta(minutes=15)
MAX_LINKS = 5


@dataclass(frozen=True)
class Notices:
    """Those of one source."""

    settings: Sequence[NotifySettings]
    public_url: str
    topics: Topics
    indexer: Indexer
    graphs: Collection[str]

    def findings(self) -> list[Finding]:
        fix = "Check the URL and each of its recipients."
        return [
            Finding("problem", f"The last message to {sender.url.name} failed. {error}", fix)
            for sender in self._senders
            if (error := self.topics.outbox.error(sender.target))
        ]

    def deliver(self) -> None:
        """Raises if a message fails; it is tried again later."""
        if failed := [sender.url.name for sender in self._senders if not deliver(self.topics.outbox, sender)]:
            raise DeskError(f"A notification could not be sent to {' and '.join(failed)}; it will be tried again")

    @cached_property
    def _senders(self) -> list["_Digests"]:
        senders, targets = [], set()
        for number, entry in enumerate(self.settings, 1):
            name, url = f"entry {number} of notify", entry.url.get_secret_value()
            # A target is a hash, because the URL is a secret. Two entries may give one URL two sets of limits.
            targets.add(target := digest(url) if digest(url) not in targets else digest([url, number]))
            if not entry.hears(self.topics.outbox.source):
                continue
            by_default = not {"reviewer", "admin"}.isdisjoint(entry.roles or ())
            audience = Audience(entry.teams, entry.roles, by_default, entry.events)
            senders.append(_Digests(self, target, AppriseUrl(url, name), audience))
        return senders


def check(entries: Sequence[NotifySettings], topics: Iterable[Topic], roles: frozenset[str]) -> None:
    """Raises if the `notify` setting cannot work. Sends nothing."""
    kinds = {topic.kind for topic in topics}
    for number, entry in enumerate(entries, 1):
        AppriseUrl(entry.url.get_secret_value(), name := f"entry {number} of notify")
        for given, known in ((entry.events, kinds), (entry.roles, roles)):
            if unknown := (given or frozenset()) - known:
                raise BadInput(f"Bad setting: {name}: {min(unknown)!r} is none of {', '.join(sorted(known))}")


@dataclass
class _Digests:
    """Sends all that one target has not been told in one message."""

    notices: Notices
    target: str
    url: AppriseUrl
    audience: Audience
    collected: Any = None
    """The topics' mark when the outbox was last brought up to date."""

    def take(self) -> list[OutboxItem]:
        topics, indexer, moment = self.notices.topics, self.notices.indexer, now()
        # Wait while a store is being indexed for the first time, so that all of its pauses go into one message.
        if indexer.progress():
            return []
        if self.collected != (mark := topics.mark(moment)):
            topics.collect(self.target, self.audience, moment)
            self.collected = mark
        if not self._is_due(moment):
            return []
        with topics.outbox.database.write():
            if not self._is_due(moment) or indexer.progress():
                return []
            # Collect once more. The mark follows the indexer's polls, so it can miss the last items of an import.
            topics.collect(self.target, self.audience, moment)
            topics.drop_closed(self.target, moment)
            return topics.outbox.take_all(self.target)

    def send(self, items: Sequence[OutboxItem]) -> Sending:
        topics, in_order = self.notices.topics, sorted(items, key=lambda item: item.key)
        told = [(topic, item.key) for topic in topics.all for item in in_order if item.kind == topic.kind]
        title, body = message(told, self.notices.public_url, topics.outbox.source)
        return self.url.send(title, body, max(item.attempts for item in items)) if told else Sending()

    def _is_due(self, moment: datetime) -> bool:
        backlog = self.notices.topics.outbox.backlog(self.target)
        if not (backlog.oldest and backlog.newest and backlog.next_at) or moment < backlog.next_at:
            return False
        waited = moment - backlog.oldest
        if moment - backlog.newest < QUIET and waited < LONGEST_BURST:
            return False
        if backlog.overdue or waited >= LONGEST_IMPORT:
            return True
        # A digest waits for running launches as well as queued ones. A message of a few items waits only for queued
        # ones, so that one slow launch cannot delay it.
        return not self.notices.topics.has_launches(self.notices.graphs, running=backlog.size > MAX_LINKS)


def message(items: list[tuple[Topic, str]], url: str, source: str) -> tuple[str, str]:
    """A title and a body: a link to each item, or to the inbox if there are many."""
    counts = Counter(topic.noun for topic, _ in items)
    summary = ", ".join(f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items())
    links = {url + topic.link.format(item): topic.noun for topic, item in items}
    lines = [f"{noun.capitalize()}: {link}" for link, noun in links.items()]
    title = f"Pausedesk: {summary}" if source == DEFAULT_SOURCE else f"Pausedesk ({source}): {summary}"
    return title, "\n".join(lines if len(lines) <= MAX_LINKS else [f"Open the inbox: {url}/"])
