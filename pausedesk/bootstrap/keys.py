"""Opens the desk database with its key, and encrypts it once there is one."""

from collections.abc import Collection

from pausedesk.connections.kinds import Site
from pausedesk.errors import BadInput
from pausedesk.store.cipher import KEY_VARIABLE, KeyMissing, desk_cipher
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.encrypting import encrypt
from pausedesk.store.refunds import tables as _ledger  # noqa: F401  Its tables are encrypted too.


def open_database(location: str, sites: Collection[Site]) -> Database:
    try:
        return Database(location)
    except KeyMissing:
        # langgraph.json can name the file that holds the key, and a graph's module can load one.
        for site in sites:
            site.load_graphs()
        return Database(location)


def use_key(database: Database, sites: Collection[Site]) -> None:
    """A mistyped key must not become the desk's own, so a store that is encrypted has to open with it first."""
    if cipher := desk_cipher():
        fits = {} if database.cipher else {site.address: site.fits_key() for site in sites}
        if False in fits.values() and True not in fits.values():
            address = next(address for address in fits if fits[address] is False)
            raise BadInput(f"The checkpoint store {address} is encrypted, and {KEY_VARIABLE} is not its key")
        encrypt(database, cipher)
