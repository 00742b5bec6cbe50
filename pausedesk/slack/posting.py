"""Posts one source's requests, and keeps each message in step with its request. Both go through the outbox."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

from pausedesk.channels.delivery import Sending, deliver
from pausedesk.channels.notices import Gathering, totals
from pausedesk.desk.results import Results
from pausedesk.desk.reviews import Reviews
from pausedesk.errors import DeskError, Finding, NotFound, Refused, Unavailable
from pausedesk.models.data import digest, now
from pausedesk.rules.access import OPERATOR
from pausedesk.sections import SlackSettings
from pausedesk.settings import Settings
from pausedesk.slack import blocks
from pausedesk.slack.web import SlackFailed, Web
from pausedesk.store.desk.listing import Listing
from pausedesk.store.desk.notices import Audience, Topics
from pausedesk.store.desk.outbox import SENDING, OutboxItem
from pausedesk.store.desk.posts import UPDATES, Post, Posts
from pausedesk.threads.indexer import Indexer

MOST_MESSAGES = 10
"""More requests than this at once become a digest."""
_GONE = ("message_not_found", "channel_not_found", "cant_update_message", "edit_window_closed", "is_archived")
_UNDRAWABLE = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long")


@dataclass(frozen=True)
class _Sender:
    target: str
    take: Callable[[], Sequence[OutboxItem]]
    work: Callable[[Sequence[OutboxItem]], None]

    def send(self, items: Sequence[OutboxItem]) -> Sending:
        try:
            self.work(items)
        except Unavailable as error:
            return Sending(str(error), again=True, rest=error.rest if isinstance(error, SlackFailed) else None)
        return Sending()


@dataclass
class Posting:
    settings: Settings
    slack: SlackSettings
    topics: Topics
    indexer: Indexer
    listing: Listing
    graphs: Collection[str]
    reviews: Reviews
    results: Results
    _followed: object = None

    def deliver(self) -> None:
        """Raises if a message fails; it is tried again later."""
        outbox = self.topics.outbox
        if failed := [sender for sender in self._senders if not deliver(outbox, sender)]:
            raise DeskError(f"A message for Slack will be tried again. {outbox.error(failed[0].target)}")

    def findings(self) -> Iterator[Finding]:
        try:
            self._web.call("auth.test")
        except SlackFailed as error:
            yield Finding("problem", f"{error}.", "Check slack.bot_token, and that Slack can be reached.")
        for why in {self.topics.outbox.backlog(sender.target).error for sender in self._senders} - {None}:
            yield Finding("problem", f"Messages for Slack wait. {why}.", "Check the channels, and add the app to each.")
        if teams := self._posts.waiting_teams(self.topics.index.view) - self.slack.teams.keys():
            what = f"The requests of {', '.join(sorted(teams))} are not posted in Slack."
            yield Finding("warning", what, "Give each team its channel, as slack.teams.NAME.")
        if not any("@" in name and held.roles for name, held in self.settings.people.items()):
            yield Finding(
                "problem", "Nobody can decide in Slack.", "Name people under [people] by their Slack address."
            )

    @cached_property
    def _web(self) -> Web:
        return Web(self.slack)

    @cached_property
    def _posts(self) -> Posts:
        return Posts(self.topics.outbox.database, self.topics.outbox.store)

    @cached_property
    def _senders(self) -> list[_Sender]:
        teams, senders = defaultdict(list), []
        for team, channel in {**self.slack.teams, "": self.slack.channel}.items():
            teams[channel].append(team)
        for channel in filter(None, teams):
            target, audience = f"slack {channel}", Audience(teams=teams[channel], kinds={"new"})
            gathering = Gathering(self.topics, self.indexer, self.graphs, target, audience, MOST_MESSAGES)
            senders.append(_Sender(target, gathering.take, partial(self._post, channel)))
        return [*senders, _Sender(UPDATES, self._take_updates, self._update)]

    def _post(self, channel: str, items: Sequence[OutboxItem]) -> None:
        # A crash, or a reply that got lost, leaves a message of which the desk has no record.
        there = self._recent(channel, items) if any(item.attempts > 1 for item in items) else {}
        fresh = []
        for item in sorted(items, key=lambda item: (item.created_at, item.key)):
            if item.key in there:
                self._posts.add(item.key, channel, there[item.key])
            elif not self._posts.get(item.key):
                fresh.append(item.key)
        if len(fresh) > MOST_MESSAGES:
            if (key := f"digest-{min(fresh)}") not in there:
                title = f"{len(fresh):,} new requests in {self.topics.outbox.source}"
                message = blocks.plain(title, totals(self.topics.waiting(fresh)), f"{self.settings.url}/", key)
                self._web.call("chat.postMessage", channel=channel, **message)
            return
        for pause_id in fresh:
            message = self._drawn(pause_id)
            posted = self._send("chat.postMessage", pause_id, message, channel=channel)
            self._posts.add(pause_id, posted["channel"], posted["ts"], drawn=digest(message))
        self._followed = None

    def _recent(self, channel: str, items: Sequence[OutboxItem]) -> dict[str, str]:
        """By their keys, the timestamps of the desk's own messages since these items arose."""
        since = min(item.created_at for item in items) - timedelta(minutes=1)
        found: dict[str, str] = {}
        cursor = None
        try:
            while cursor != "":
                page = self._web.call("conversations.history", channel=channel, oldest=since.timestamp(), cursor=cursor)
                for message in (each for each in page["messages"] if each.get("bot_id")):
                    found |= {block.get("block_id"): message["ts"] for block in message.get("blocks") or ()}
                cursor = (page.get("response_metadata") or {}).get("next_cursor") or ""
        except SlackFailed as error:
            # The app may lack the right to read. A message that is there twice is better than none.
            if not error.is_refusal:
                raise
        return found

    def _take_updates(self) -> list[OutboxItem]:
        mark = self.topics.mark(now()), self.listing.revision()
        if mark != self._followed and not self.indexer.progress():
            self._posts.queue_changed(self.topics.index.view)
            self._followed = mark
        outbox = self.topics.outbox
        return outbox.take_all(UPDATES) if outbox.backlog(UPDATES).size else []

    def _update(self, items: Sequence[OutboxItem]) -> None:
        end = time.monotonic() + SENDING.total_seconds() / 2
        for post in filter(None, map(self._posts.get, {item.data for item in items})):
            if time.monotonic() > end:
                raise Unavailable("Slack is slow")
            if digest(message := self._drawn(post.pause_id)) != post.drawn:
                self._redraw(post, message)

    def _redraw(self, post: Post, message: blocks.Json) -> None:
        try:
            self._send("chat.update", post.pause_id, message, channel=post.channel, ts=post.ts)
        except SlackFailed as error:
            if error.cause not in _GONE:
                raise
        self._posts.save(replace(post, drawn=digest(message)))

    def _send(self, method: str, pause_id: str, message: blocks.Json, **place: str) -> Any:
        """One request that Slack will not draw must not hold up the others."""
        call = partial(self._web.call, method, **place, unfurl_links=False, unfurl_media=False)
        try:
            return call(**message)
        except SlackFailed as error:
            if error.cause not in _UNDRAWABLE:
                raise
        return call(**self._plain(pause_id, "Slack cannot show it. Open it in the desk."))

    def _drawn(self, pause_id: str) -> blocks.Json:
        url, decision = self._link(pause_id), None
        with suppress(NotFound):
            decision = self.results.latest(OPERATOR, pause_id)
        if not (decision and decision.stands):
            try:
                review = self.reviews.review(OPERATOR, pause_id)
                return blocks.request(review, url, is_overdue=bool(review.card.due_at and review.card.due_at < now()))
            except Refused:
                pass
            except Unavailable:
                raise
            except DeskError:
                return self._plain(pause_id, "It cannot be shown here. Open it in the desk.")
        return blocks.decided(decision, url) if decision else self._plain(pause_id, "It is no longer waiting.")

    def _plain(self, pause_id: str, status: str) -> blocks.Json:
        return blocks.plain(f"A request in {self.topics.outbox.source}", status, self._link(pause_id), pause_id)

    def _link(self, pause_id: str) -> str:
        return f"{self.settings.url}/review?pause={pause_id}"
