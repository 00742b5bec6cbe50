"""One source's rows in the desk database."""

from pausedesk.settings import Settings
from pausedesk.store.desk.attempts import Attempts
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.comments import Comments
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.decisions import Decisions
from pausedesk.store.desk.erasures import Erasures
from pausedesk.store.desk.events import Events
from pausedesk.store.desk.keys import IdempotencyKeys
from pausedesk.store.desk.launches import Launches
from pausedesk.store.desk.outbox import Outbox
from pausedesk.store.desk.owners import Owners
from pausedesk.store.desk.suspensions import Suspensions
from pausedesk.store.desk.takes import Takes


class Tables:
    def __init__(self, settings: Settings, database: Database, store_name: str, source: str) -> None:
        self.database, self.store_name, self.source = database, store_name, source
        self.outbox = Outbox(database, store_name, source)
        self.events = Events(self.outbox, settings.webhooks)
        self.trail = AuditTrail(database, store_name)
        self.decisions = Decisions(database, store_name, self.events, source)
        self.comments, self.keys = Comments(database, store_name), IdempotencyKeys(database, store_name)
        self.launches = Launches(database, store_name)
        self.attempts = Attempts(database)
        self.takes = Takes(database, store_name, source)
        self.owners = Owners(
            database, store_name, names_teams=lambda: settings.gives_teams or any(it.teams for it in settings.notify)
        )
        self.erasures = Erasures(database, store_name)
        self.suspensions = Suspensions(database, store_name)
