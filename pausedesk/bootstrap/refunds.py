"""Wires the refund plug-in's services, which belong to the source `default`."""

import threading

from pausedesk.desk.launcher import LaunchRecorder
from pausedesk.history.audit import Audit
from pausedesk.people.permits import Permits
from pausedesk.refunds.book import RefundBook
from pausedesk.refunds.imports import Imports
from pausedesk.refunds.plugin import RefundPlugin
from pausedesk.refunds.receipts import Receipts
from pausedesk.refunds.remedies import Remedies
from pausedesk.refunds.samples import Samples
from pausedesk.refunds.saved_layouts import SavedLayouts
from pausedesk.threads.tables import Tables


class RefundServices:
    def __init__(
        self,
        plugin: RefundPlugin,
        tables: Tables,
        permits: Permits,
        recorder: LaunchRecorder,
        audit: Audit,
        recorded: threading.Event,
    ) -> None:
        access, mask, database, ledger = permits.access, permits.mask, tables.database, plugin.ledger
        self.book = book = RefundBook(access, database, ledger, lambda: plugin.provider, mask, recorder.reader.masks)
        self.imports = Imports(permits, ledger, tables.trail, recorder, mask, recorded)
        self.layouts = SavedLayouts(permits, database, tables.trail)
        self.samples = Samples(permits, ledger, plugin.provider, recorder, recorded)
        self.remedies = Remedies(permits, database, ledger, plugin.payer, book, recorder, tables.launches, recorded)
        self.receipts = Receipts(book, ledger, audit)
        self.provider_name = plugin.provider.name
        self.is_live = plugin.provider.live
        """Whether approving a refund moves real money."""
