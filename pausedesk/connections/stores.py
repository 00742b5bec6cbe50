"""Opens a source's checkpoint store."""

from pathlib import Path

from pausedesk.errors import BadInput
from pausedesk.sections import SourceSettings
from pausedesk.store.checkpoints.decode import Decoder, cipher_from_environment
from pausedesk.store.checkpoints.store import CheckpointStore, NoTables


def open_store(settings: SourceSettings, *, to_run: bool = True) -> CheckpointStore:
    """Unless graphs are `to_run` on it, tables that exist are not brought up to the saver's version."""
    location, decoder = settings.location, Decoder(cipher_from_environment())
    if settings.checkpoints is None:
        make_home(settings.home)
    if to_run and settings.owns_store and location.startswith("postgres"):
        _create(location)
    try:
        return CheckpointStore(location, decoder)
    except NoTables:
        if not settings.owns_store:
            raise
    _create(location)
    return CheckpointStore(location, decoder)


def make_home(home: Path) -> Path:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"The home {home} cannot be made: {error.strerror}") from None
    return home


def _create(location: str) -> None:
    # It imports LangGraph.
    from pausedesk.store.checkpoints.locks import create_store

    create_store(location)
