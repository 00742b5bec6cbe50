"""Most tests have a desk with one source, and need not say which."""

import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pausedesk.bootstrap import desk
from pausedesk.store.desk.database import Database


class Desk:
    """A desk, which also has the services of its first source as its own."""

    def __init__(self, whole):
        self.whole = whole

    @property
    def store_name(self):
        return self.connection.tables.store_name

    def __getattr__(self, name):
        if name in dir(self.whole):
            return getattr(self.whole, name)
        return getattr(self.whole.sources[self.whole.sources.names[0]], name)


@cache
def migrated():
    """The bytes of an empty desk database. Writing them is much quicker than running the migrations for each test."""
    with tempfile.TemporaryDirectory() as folder:
        Database(f"{folder}/desk.sqlite").close()
        return Path(folder, "desk.sqlite").read_bytes()


@contextmanager
def open_desk(settings, *arguments, **options):
    """A new desk on SQLite begins migrated. A test of how a home is made takes the product's own `open_desk`."""
    if not settings.database and not settings.home.exists():
        settings.home.mkdir(mode=0o700, parents=True)
        (settings.home / "desk.sqlite").write_bytes(migrated())
    with desk.open_desk(settings, *arguments, **options) as whole:
        yield Desk(whole)
