"""Notifications of new, overdue and failed items. A message says what waits, with a title only if it is asked to."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from pausedesk.channels.apprise_urls import AppriseUrl
from pausedesk.channels.delivery import Sending, deliver
from pausedesk.errors import BadInput, DeskError, Finding
from pausedesk.formats.cards import stakes
from pausedesk.formats.tool_shapes import tools_in
from pausedesk.models.data import cut, digest, now
from pausedesk.models.money import show
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.sections import NotifySettings
from pausedesk.store.desk.notices import Audience, Topic, Topics, Waiting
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
            gathering = Gathering(self.topics, self.indexer, self.graphs, target, audience, MAX_LINKS)
            senders.append(_Digests(self, gathering, AppriseUrl(url, name), entry.titles))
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
class Gathering:
    """Takes all that one target has not been told, once no more is about to come."""

    topics: Topics
    indexer: Indexer
    graphs: Collection[str]
    target: str
    audience: Audience
    few: int
    """More items than this become a digest."""
    collected: Any = None
    """The topics' mark when the outbox was last brought up to date."""

    def take(self) -> list[OutboxItem]:
        topics, indexer, moment = self.topics, self.indexer, now()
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

    def _is_due(self, moment: datetime) -> bool:
        backlog = self.topics.outbox.backlog(self.target)
        if not (backlog.oldest and backlog.newest and backlog.next_at) or moment < backlog.next_at:
            return False
        waited = moment - backlog.oldest
        if moment - backlog.newest < QUIET and waited < LONGEST_BURST:
            return False
        if backlog.overdue or waited >= LONGEST_IMPORT:
            return True
        # A digest waits for running launches as well as queued ones. A message of a few items waits only for queued
        # ones, so that one slow launch cannot delay it.
        return not self.topics.has_launches(self.graphs, running=backlog.size > self.few)


@dataclass(frozen=True)
class _Digests:
    """Sends all that one URL has not been told in one message."""

    notices: Notices
    gathering: Gathering
    url: AppriseUrl
    with_titles: bool

    @property
    def target(self) -> str:
        return self.gathering.target

    def take(self) -> list[OutboxItem]:
        return self.gathering.take()

    def send(self, items: Sequence[OutboxItem]) -> Sending:
        topics, in_order = self.notices.topics, sorted(items, key=lambda item: item.key)
        if not (told := [(topic, item.key) for topic in topics.all for item in in_order if item.kind == topic.kind]):
            return Sending()
        source, url = topics.outbox.source, self.notices.public_url
        counts = Counter(topic.noun for topic, _ in told)
        summary = ", ".join(f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items())
        title = f"Pausedesk: {summary}" if source == DEFAULT_SOURCE else f"Pausedesk ({source}): {summary}"
        links = {url + topic.link.format(key): (topic.noun, key) for topic, key in told}
        waiting = topics.waiting([key for _, key in links.values()])
        if len(links) > MAX_LINKS:
            lines = [f"Open the inbox: {url}/", totals(waiting)]
        else:
            about = {each.id: self._described(each) for each in waiting}
            lines = [f"{noun.capitalize()}: {link}{about.get(key, '')}" for link, (noun, key) in links.items()]
        return self.url.send(title, "\n".join(filter(None, lines)), max(item.attempts for item in items))

    def _described(self, pause: Waiting) -> str:
        place = [self.notices.topics.outbox.source, pause.graph, ", ".join(tools_in(pause.value))]
        facts = " · ".join(filter(None, [*map(_one_line, place), *stakes(pause.headline, pause.due_at)]))
        return f"\n{facts}" + f"\nTitle: {_one_line(pause.headline.title)}" * self.with_titles


def totals(waiting: Iterable[Waiting]) -> str:
    """What many pauses add up to, with no title."""
    graphs: set[str] = set()
    amounts: Counter[str] = Counter()
    risky, first_due = 0, None
    for pause in waiting:
        head = pause.headline
        graphs.add(pause.graph or "")
        amounts[head.currency or ""] += head.amount or 0
        risky += head.risk == "high"
        first_due = min(filter(None, (first_due, pause.due_at)), default=None)
    found = [
        _one_line(", ".join(sorted(filter(None, graphs)))),
        " and ".join(show(amount, currency) for currency, amount in sorted(amounts.items()) if currency),
        f"{risky:,} of high risk" * bool(risky),
        f"the first is due {first_due:%Y-%m-%d %H:%M} UTC" if first_due else "",
    ]
    return " · ".join(filter(None, found))


def _one_line(text: str | None) -> str:
    return cut("".join(each if each.isprintable() else " " for each in text or ""), 200)
