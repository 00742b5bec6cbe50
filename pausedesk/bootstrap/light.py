"""Opens only a desk's records. Importing LangGraph takes a second or two, so that waits until a source is needed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pausedesk.bootstrap.records import Records
from pausedesk.desk.sources import Source
from pausedesk.sections import SourceSettings
from pausedesk.settings import Settings


@contextmanager
def open_records(settings: Settings) -> Iterator[Records]:
    def wire(records: Records, own: SourceSettings, stack: ExitStack) -> Source:
        from pausedesk.bootstrap.source import open_source

        return open_source(records, own, stack)

    with ExitStack() as stack:
        yield Records(settings, stack, wire)
