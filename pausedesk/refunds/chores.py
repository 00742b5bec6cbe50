"""What a running desk does about refunds by itself: it tries again, looks up, and tidies the list of troubles."""

from contextlib import suppress
from dataclasses import dataclass

from pausedesk.desk.voting import Voting
from pausedesk.errors import DeskError, Refused
from pausedesk.graphs.refund.paying import Payer
from pausedesk.graphs.refund.supervisor import NAME
from pausedesk.models.decisions import Reply
from pausedesk.models.people import Person
from pausedesk.models.refunds.interfaces import ProviderUnavailable
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.index import Index
from pausedesk.store.refunds.polling import failures_that_are_over, retry_set_up_faults, take_due

# How many refunds one round takes. This stays far below a provider's rate limit.
MAX_CHECKS = 25
LEDGER = Person(name="ledger", roles=frozenset({"admin"}))


@dataclass
class Poller:
    database: Database
    payer: Payer
    started: bool = False

    def poll(self) -> None:
        """Try the refunds whose next try is due, and ask about those whose outcome can still change."""
        if not self.started:
            retry_set_up_faults(self.database)
            self.started = True
        fault = None
        for _ in range(MAX_CHECKS):
            if (refund := take_due(self.database, self.payer.provider.name, self.payer.provider.gap)) is None:
                break
            try:
                if refund.next_try:
                    if self.payer.try_again(refund).trouble in ("busy", "no_answer"):
                        break
                elif refund.sent_at:
                    self.payer.following.refund(refund)
            except ProviderUnavailable as outage:
                if outage.trouble == "busy":
                    break
                fault = DeskError(f"Refund {refund.request_id} cannot be looked up. {outage}")
                if outage.trouble != "set_up":
                    break
        if fault:
            raise fault


def finish_threads(database: Database, index: Index, store: str, voting: Voting) -> None:
    """Retry each failed thread whose refund the provider has since answered for. It goes on from the ledger's state."""
    for pause_id in failures_that_are_over(database, store, index.view, NAME, LEDGER.name):
        with suppress(Refused):
            voting.vote(LEDGER, pause_id, Reply(action="continue", reason="The refund can go on"))
