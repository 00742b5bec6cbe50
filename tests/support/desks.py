"""Most tests have a desk with one source, and need not say which."""

from contextlib import contextmanager

from pausedesk.bootstrap import desk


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


@contextmanager
def open_desk(*arguments, **options):
    with desk.open_desk(*arguments, **options) as whole:
        yield Desk(whole)
