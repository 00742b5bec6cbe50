"""What the dashboard, the API and the commands can do."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from pausedesk.bootstrap.records import Records
from pausedesk.bootstrap.refunds import RefundServices
from pausedesk.bootstrap.source import open_source
from pausedesk.channels import notices
from pausedesk.connections.attached.runners import RunnerPool
from pausedesk.desk.background import Background
from pausedesk.desk.bulk import Bulk
from pausedesk.desk.inbox import Inbox
from pausedesk.desk.monitor import Monitor
from pausedesk.errors import BadInput
from pausedesk.graphs.attached import Attached
from pausedesk.history.directory import ThreadDirectory
from pausedesk.history.erasure import Erasures
from pausedesk.history.insights import Insights
from pausedesk.history.record import Record
from pausedesk.history.replay import Replays
from pausedesk.history.suggestions import Suggestions
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.people.permits import Permits
from pausedesk.settings import Settings
from pausedesk.store.desk.notices import TOPICS
from pausedesk.store.refunds.erasing import LedgerErasing


class Desk(Records):
    """Its own services span the sources. Whatever concerns one thread is a service of one of its `sources`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        access, shelves, sources, rulebook = self.access, self.shelves, self.sources, self.rulebook
        self.inbox = Inbox(access, shelves, sources)
        self.bulk = Bulk(access, sources, rulebook)
        self.threads = ThreadDirectory(access, shelves, rulebook, sources.with_masks)
        self.insights = Insights(access, shelves)
        self.record = Record(
            access, shelves, rulebook, sources.with_masks, lambda name: sources[name].history, self.settings.questions
        )
        self.replays = Replays(self.record, rulebook, self.mask, self.settings.url)
        self.suggestions = Suggestions(self.record, rulebook)
        self.erasures = Erasures(
            Permits(access, self.live.trail, self.mask),
            self.database,
            shelves,
            partial(LedgerErasing, self.database),
            lambda name: sources[name].eraser,
            lambda name: sources[name].indexer.catch_up(),
        )
        self.monitor = Monitor(access, shelves, sources, self.database)
        self.background = Background(sources, self.live)

    @property
    def refunds(self) -> RefundServices:
        """Raises `BadInput` on a desk that has the plug-in off."""
        self.settings.require_refunds()
        self.sources[DEFAULT_SOURCE]
        assert self.refund_services is not None
        return self.refund_services

    def check_settings(self) -> None:
        """Raise if one cannot work. It is for a process that has all the desk's options, and so all its sources."""
        plugins = self.rulebook.plugins(DEFAULT_SOURCE).values() if self.settings.notify else ()
        topics = [*TOPICS, *(topic for plugin in plugins for topic in plugin.topics)]
        notices.check(self.settings.notify, topics, self.access.roles)
        for rule in self.settings.policy.rules:
            if not any(map(rule.is_for, self.sources.names)):
                raise BadInput(f"Bad setting: the rule “{rule.name}” is for {rule.source}, which is no source here")

    def require_sign_in_for_money(self) -> None:
        """For a worker too, since it pays for the votes of a dashboard that may have no key itself."""
        settings = self.settings
        # WeChat Pay has no test keys, and an api_base on this machine could be a relay to the real one.
        if (
            settings.has_refunds
            and not settings.has_sign_in
            and (self.provider().live or settings.provider == "wechat")
        ):
            raise BadInput(
                "Without sign-in any program on this machine can approve under any name, so the desk will not run "
                "with a live payment key. Set up [oidc], [proxy] or invitations in pausedesk.toml, or use the "
                "sandbox or a Stripe test key"
            )


@contextmanager
def open_desk(
    settings: Settings, graphs: Iterable[Attached] = (), *, pool: RunnerPool | None = None, in_runner: bool = False
) -> Iterator[Desk]:
    """With a pool, graphs run in its processes, and otherwise in this one. `graphs` are the default source's.

    A desk's only source must open. One of several is opened when it is first needed, and may fail.
    """
    with ExitStack() as stack:
        desk = Desk(settings, stack, open_source, graphs, pool=pool, in_runner=in_runner, only_follows=in_runner)
        if not desk.sources.are_several:
            desk.sources[desk.sources.names[0]]
        yield desk


def pool_for(settings: Settings, *, fork_first: bool = False) -> RunnerPool:
    return RunnerPool(partial(open_desk, settings, in_runner=True), fork_first=fork_first)
