"""Puts copies of the desks that earlier commits made where a test can open them."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing, contextmanager

import httpx
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from pausedesk.store.connections import parse_url
from pausedesk.store.desk import migrations
from pausedesk.store.desk.database import VERSION_TABLE
from pausedesk.store.desk.insights import Period
from tests.support.acting import ADMIN, listed
from tests.support.paths import ROOT

FIXTURES = ROOT / "tests/fixtures"


def facts_of(name):
    return json.loads((FIXTURES / name / "facts.json").read_text())


def restore(place, name):
    """Put the desk's databases into the place's home, and its settings and its application's store beside that."""
    (place.folder / "home").mkdir()
    for settings in (FIXTURES / name).glob("*.toml"):
        shutil.copy(settings, place.folder)
    for dump in (FIXTURES / name).glob("*.sql.gz"):
        file = dump.name.replace(".sql.gz", ".sqlite")
        with closing(sqlite3.connect(place.folder / (file if file == "app.sqlite" else f"home/{file}"))) as connection:
            connection.executescript(gzip.decompress(dump.read_bytes()).decode())
            # A dump does not record the journal mode, and the release left its files in this one.
            connection.execute("PRAGMA journal_mode=WAL")


def move_to_postgres(place, url):
    """Copy the restored desk database, in its old format, into an empty database, and have the place use that."""
    file, config, schema = place.folder / "home/desk.sqlite", Config(), sa.MetaData()
    config.set_main_option("script_location", migrations.__path__[0])
    engine = sa.create_engine(parse_url(url), poolclass=sa.NullPool)
    with closing(sqlite3.connect(file)) as old, engine.begin() as connection:
        config.attributes["connection"], old.row_factory = connection, sqlite3.Row
        command.upgrade(config, old.execute(f"SELECT version_num FROM {VERSION_TABLE}").fetchone()[0])
        schema.reflect(connection)
        # Triggers fill the counts.
        for table in (each for each in schema.sorted_tables if each.name not in (VERSION_TABLE, "desk_counts")):
            for row in old.execute(f"SELECT * FROM {table.name}"):
                values = {
                    column.name: sa.cast(sa.literal(str(row[column.name]), sa.Text), column.type)
                    if isinstance(column.type, sa.JSON) and row[column.name] is not None
                    else row[column.name]
                    for column in table.c
                }
                connection.execute(table.insert().values({k: v for k, v in values.items() if v is not None}))
            if (key := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
                connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
    file.unlink()
    place.database_url = url


def check_unchanged(desk, facts):
    """The desk says of itself what the commit that made it said."""
    verified = desk.audit.verify(ADMIN, facts["audit_head"])
    assert verified.problem is None
    assert sorted(each.id for each in listed(desk, lanes=("waiting", "trouble"))) == facts["open"]
    for pause_id, known in facts["decisions"].items():
        assert {name: getattr(desk.results.latest(ADMIN, pause_id), name) for name in known} == known
    cases = desk.record.cases(ADMIN, Period())
    assert [[case.pause.id, case.pause.checkpoint_id, case.pause.value] for case in cases] == facts["cases"]
    report = desk.insights.report(ADMIN, Period())
    assert {row["reviewer"]: row["decisions"] for row in report.by_reviewer} == facts["votes"]
    assert report.failures == [{"source": "default"} | row for row in facts["failures"]]


def desk_sql(place, statement):
    with closing(sqlite3.connect(place.folder / "home/desk.sqlite")) as connection, connection:
        return connection.execute(statement).fetchall()


@contextmanager
def calling(place, token, *arguments):
    """Serve the place's desk, and give an HTTP client that sends the token."""
    headers = {"Authorization": f"Bearer {token}"}
    with (
        place.serve(*arguments) as url,
        httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=90) as client,
    ):
        yield client
