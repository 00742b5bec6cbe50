"""The first stage of a desk: its database, its settings, and what needs no graph. It imports no LangGraph."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import TYPE_CHECKING

from pausedesk.bootstrap.keys import open_database, use_key
from pausedesk.bootstrap.naming import identify
from pausedesk.connections.kinds import Site
from pausedesk.connections.stores import make_home
from pausedesk.desk.live_settings import LiveSettings
from pausedesk.desk.sources import Source, Sources
from pausedesk.errors import BadInput
from pausedesk.history.audit import Audit
from pausedesk.models.refunds import MEND, PERMISSION
from pausedesk.models.threads import DEFAULT_SOURCE, Shows
from pausedesk.people.invitations import Invitations
from pausedesk.people.permits import Permits
from pausedesk.people.sessions import Sessions
from pausedesk.people.tokens import Tokens
from pausedesk.plugin import Rulebook
from pausedesk.refunds.audit_sentences import describe
from pausedesk.refunds.book import RefundBook
from pausedesk.refunds.providers import provider_for
from pausedesk.rules.access import Access
from pausedesk.rules.masking import Mask
from pausedesk.sections import SourceSettings
from pausedesk.settings import Settings
from pausedesk.store.connections import address_of, parse_url
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.invited import InvitedRows
from pausedesk.store.desk.sessions import SessionRows
from pausedesk.store.desk.shelves import Shelf, Shelves
from pausedesk.store.refunds.ledger import Ledger

if TYPE_CHECKING:
    from pausedesk.bootstrap.refunds import RefundServices
    from pausedesk.connections.attached.runners import RunnerPool
    from pausedesk.graphs.attached import Attached


class Records:
    """All that a small command needs. A source is opened only if it is asked for, as to mask its records."""

    def __init__(
        self,
        settings: Settings,
        stack: ExitStack,
        wire: Callable[["Records", SourceSettings, ExitStack], Source],
        graphs: Iterable["Attached"] = (),
        *,
        pool: "RunnerPool | None" = None,
        in_runner: bool = False,
        only_follows: bool = True,
    ) -> None:
        """The stack closes what this opens, and `wire` opens a source."""
        self.settings = settings = settings.model_copy()
        """A copy, which `live` keeps up to date."""
        self.stack, self.graphs, self.pool, self.in_runner = stack, list(graphs), pool, in_runner
        self._wire = wire
        self.sites = {name: Site(each) for name, each in settings.each_source.items()}
        self.database = database = stack.enter_context(closing(_open_database(settings, self.sites)))
        use_key(database, self.sites.values())
        self.known = identify(settings, database)
        self.live = LiveSettings(settings, database, list(self.known.values()), only_follows=only_follows)
        self.live.follow()
        self.access, self.mask = access, mask = _access_for(settings), Mask(settings.mask)
        self.live.on_change.append(self._adopt)
        self.shelves = Shelves({name: Shelf(database, name, known.name) for name, known in self.known.items()})
        self.sources = Sources(access, self.shelves, mask, self._open_source)
        self.rulebook = Rulebook(
            settings.policy,
            lambda name: self.sources[name].plugins if name == DEFAULT_SOURCE and settings.has_refunds else {},
        )
        self.provider = cache(partial(provider_for, settings, database))
        self.refund_services: RefundServices | None = None

        trail = self.live.trail
        permits, describers = Permits(access, trail, mask), [describe] if settings.has_refunds else []
        self.audit = Audit(access, trail, self.shelves, self.sources.with_masks, describers)
        self.tokens = Tokens(settings, permits, database)
        self.sessions = Sessions(settings, permits, SessionRows(database))
        self.invitations = Invitations(settings, permits, InvitedRows(database), self.sessions.rows, self.live.follow)

    @property
    def book(self) -> RefundBook:
        self.settings.require_refunds()
        store = self.known[DEFAULT_SOURCE].name
        ledger = Ledger(self.database, AuditTrail(self.database, store), store)

        def masks(thread_ids: Iterable[str | None]) -> dict[str | None, Shows]:
            return self.sources[DEFAULT_SOURCE].pauses.reader.masks(thread_ids)

        return RefundBook(self.access, self.database, ledger, self.provider, self.mask, masks)

    def _open_source(self, name: str) -> Source:
        with ExitStack() as stack:
            source = self._wire(self, self.settings.each_source[name], stack)
            self.stack.enter_context(stack.pop_all())
        return source

    def _adopt(self) -> None:
        self.access.become(_access_for(self.settings))
        self.rulebook.policy, self.mask.keys = self.settings.policy, Mask(self.settings.mask).keys


def _access_for(settings: Settings) -> Access:
    policy = settings.policy
    terms = [*policy.rules, *(tier for tiers in policy.tiers.values() for tier in tiers)]
    escalation_roles = frozenset(each.escalate_to for each in terms if each.escalate_to)
    importers = ("reviewer", "developer")
    # A desk without sign-in need have no admin, and moves no real money. Whoever can import a mistake can mend it.
    of_refunds = {PERMISSION: importers, MEND: () if settings.has_sign_in else importers}
    return Access(policy.roles, escalation_roles, of_refunds if settings.has_refunds else {})


def _open_database(settings: Settings, sites: dict[str, Site]) -> Database:
    """A desk of one source makes its home only once that has opened, since a wrong path is the usual mistake."""
    if len(sites) == 1:
        next(iter(sites.values())).require()
    by_address = {site.address: name for name, site in sites.items()}
    for name, site in sites.items():
        if by_address[site.address] != name:
            raise BadInput(
                f"Bad setting: the sources {name} and {by_address[site.address]} are both at {site.address}, so each "
                "request would be decided twice. Make them one source, with several graphs"
            )
    url = parse_url(location := settings.database or str(make_home(settings.home) / "desk.sqlite"))
    if url.get_backend_name() == "sqlite" and address_of(url) in by_address:
        raise BadInput("The desk database must be another file than the checkpoint store")
    return open_database(location, sites.values())
