"""Takes what was deleted out of a SQLite file and its write-ahead log."""

import time
from contextlib import closing
from pathlib import Path

from pausedesk.errors import Unavailable
from pausedesk.store.connections import BUSY_SECONDS, connect_file, outages


def rewrite(path: Path) -> None:
    """Writers wait while the file is rewritten.

    `secure_delete` would not do: SQLite leaves copies of some rows in the pages that it once moved them out of.
    """
    end = time.monotonic() + BUSY_SECONDS
    with outages(f"file {path.name}"), closing(connect_file(path, "rw")) as file:
        file.execute("VACUUM")
        # Emptying the log waits for readers, and writers wait for that. So it tries often, and briefly.
        file.execute("PRAGMA busy_timeout = 50")
        while file.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > end:
                raise Unavailable(
                    f"Another program keeps reading {path.name}, so its write-ahead log still holds what was removed. "
                    "Try again once that has ended"
                )
            time.sleep(0.1)
