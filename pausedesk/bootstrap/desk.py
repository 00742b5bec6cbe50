"""What the dashboard, the API and the commands can do."""

from dataclasses import dataclass

from pausedesk.applying.applier import Applier
from pausedesk.applying.background import Background
from pausedesk.channels.notices import Notices
from pausedesk.channels.webhooks import Webhooks
from pausedesk.connections.hand_off.reports import Reports
from pausedesk.desk.automatic import AutomaticRules
from pausedesk.desk.bulk import Bulk
from pausedesk.desk.custody import Custody
from pausedesk.desk.doctor import Doctor
from pausedesk.desk.feed import Feed
from pausedesk.desk.inbox import Inbox
from pausedesk.desk.launcher import Launcher
from pausedesk.desk.live_settings import LiveSettings
from pausedesk.desk.monitor import Monitor
from pausedesk.desk.queue import Queue
from pausedesk.desk.reruns import Reruns
from pausedesk.desk.results import Results
from pausedesk.desk.voting import Voting
from pausedesk.errors import BadInput
from pausedesk.graphs.registry import Registry
from pausedesk.history.audit import Audit
from pausedesk.history.consequences import Consequences
from pausedesk.history.directory import ThreadDirectory
from pausedesk.history.insights import Insights
from pausedesk.history.record import Record
from pausedesk.history.replay import Replays
from pausedesk.history.suggestions import Suggestions
from pausedesk.history.thread import History
from pausedesk.people.sessions import Sessions
from pausedesk.people.tokens import Tokens
from pausedesk.refunds.book import RefundBook
from pausedesk.refunds.imports import Imports
from pausedesk.refunds.receipts import Receipts
from pausedesk.refunds.remedies import Remedies
from pausedesk.refunds.samples import Samples
from pausedesk.refunds.saved_layouts import SavedLayouts
from pausedesk.rules.access import Access
from pausedesk.settings import Settings
from pausedesk.threads.indexer import Indexer


@dataclass(frozen=True, kw_only=True)
class RefundDesk:
    book: RefundBook
    imports: Imports
    layouts: SavedLayouts
    samples: Samples
    receipts: Receipts
    remedies: Remedies
    provider_name: str
    is_live: bool
    """Whether approving a refund moves real money."""


@dataclass(frozen=True, kw_only=True)
class Desk:
    """Only those three hold a desk. It has no table, lock or source for them to reach."""

    settings: Settings
    store_name: str
    access: Access
    registry: Registry
    inbox: Inbox
    voting: Voting
    bulk: Bulk
    queue: Queue
    results: Results
    feed: Feed
    reports: Reports
    launcher: Launcher
    reruns: Reruns
    threads: ThreadDirectory
    history: History
    consequences: Consequences
    audit: Audit
    insights: Insights
    record: Record
    replays: Replays
    suggestions: Suggestions
    automatic: AutomaticRules
    doctor: Doctor
    tokens: Tokens
    sessions: Sessions
    notices: Notices
    webhooks: Webhooks
    monitor: Monitor
    custody: Custody
    live: LiveSettings
    indexer: Indexer
    applier: Applier
    background: Background
    _refunds: RefundDesk | None

    @property
    def refunds(self) -> RefundDesk:
        """Raises `BadInput` on a desk that has the plug-in off."""
        self.settings.require_refunds()
        assert self._refunds is not None
        return self._refunds

    def require_sign_in_for_money(self) -> None:
        """For a worker too, since it pays for the votes of a dashboard that may have no key itself."""
        settings = self.settings
        # WeChat Pay has no test keys, and an api_base on this machine could be a relay to the real one.
        if self._refunds and not settings.has_sign_in and (self._refunds.is_live or settings.provider == "wechat"):
            raise BadInput(
                "Without sign-in any program on this machine can approve under any name, so the desk will not run "
                "with a live payment key. Set up [oidc] or [proxy] in pausedesk.toml, or use the sandbox or a Stripe "
                "test key"
            )
