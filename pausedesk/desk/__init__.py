"""The desk: the one object through which the dashboard, the API and the command line read and act.

Every method that a person can reach takes that person first, and checks their roles and teams itself.
"""

from pausedesk.access import Permission
from pausedesk.desk.evidence import Evidence
from pausedesk.desk.history import History
from pausedesk.desk.imports import Imports
from pausedesk.desk.inbox import Inbox
from pausedesk.desk.insights import Insights
from pausedesk.desk.launcher import Launcher
from pausedesk.desk.monitor import Monitor
from pausedesk.desk.notices import Notices
from pausedesk.desk.parts import Parts
from pausedesk.desk.queue import Queue
from pausedesk.desk.refunds import Refunds
from pausedesk.desk.samples import Samples
from pausedesk.desk.tokens import Tokens
from pausedesk.desk.voting import Voting
from pausedesk.desk.workshop import Workshop
from pausedesk.models.people import Person


class Desk:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.settings = parts.settings
        self.inbox = Inbox(parts=parts)
        self.voting = Voting(parts=parts)
        self.queue = Queue(parts=parts)
        self.launcher = Launcher(parts=parts)
        self.imports = Imports(parts=parts)
        self.samples = Samples(parts=parts)
        self.refunds = Refunds(parts=parts)
        self.evidence = Evidence(parts=parts)
        self.history = History(parts=parts)
        self.insights = Insights(parts=parts)
        self.workshop = Workshop(parts=parts)
        self.tokens = Tokens(parts=parts)
        self.notices = Notices(parts=parts)
        self.monitor = Monitor(parts=parts)

    @property
    def has_refunds(self) -> bool:
        return self.settings.owns_store

    @property
    def is_live(self) -> bool:
        """Whether approving a refund moves real money."""
        return self.parts.provider.live

    def may(self, who: Person, permission: Permission) -> bool:
        return self.parts.access.may(who, permission)

    def finish_work(self) -> None:
        """Apply whatever is recorded and that no other process is at, such as what a killed one left."""
        for thread_id in self.parts.applier.due():
            self.parts.applier.settle(thread_id, wait=False)
