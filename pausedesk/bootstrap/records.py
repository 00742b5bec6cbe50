"""Opens only the desk's own records, for commands that need no graph. Importing LangGraph takes a second or two."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

from pausedesk.bootstrap.access import access_for
from pausedesk.bootstrap.home import open_home
from pausedesk.history.audit import Audit
from pausedesk.people.permits import Permits
from pausedesk.people.sessions import Sessions
from pausedesk.people.tokens import Tokens
from pausedesk.refunds.audit_sentences import describe
from pausedesk.refunds.book import RefundBook
from pausedesk.refunds.providers import provider_for
from pausedesk.rules.masking import Mask, Masks
from pausedesk.settings import Settings
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.sessions import SessionRows
from pausedesk.store.refunds.ledger import Ledger


@dataclass(frozen=True)
class Records:
    audit: Audit
    tokens: Tokens
    sessions: Sessions
    book: RefundBook


@contextmanager
def open_records(settings: Settings) -> Iterator[Records]:
    with ExitStack() as stack:
        settings.check_server()
        home = open_home(settings, stack, to_run=False, only_follows=True)
        database, name, in_force = home.database, home.known.name, home.settings
        trail, access, mask = AuditTrail(database, name), access_for(in_force), Mask(in_force.mask)
        permits, ledger = Permits(access, trail, mask), Ledger(database, trail, name)

        @cache
        def masks_of_a_whole_desk() -> Masks:
            from pausedesk.bootstrap.wiring import open_desk

            return stack.enter_context(open_desk(settings)).audit.masks

        def masks(thread_ids: Iterable[str | None]) -> Callable[[str | None], Mask]:
            """What a mask hides is found in each record's thread, and reading those takes the graphs."""
            return masks_of_a_whole_desk()(thread_ids) if mask.keys else lambda _: mask

        yield Records(
            audit=Audit(access, trail, masks, [describe] if settings.has_refunds else []),
            tokens=Tokens(in_force, access, permits, database, trail),
            sessions=Sessions(in_force, access, permits, SessionRows(database), trail),
            book=RefundBook(access, database, ledger, lambda: provider_for(settings, database), mask, masks),
        )
