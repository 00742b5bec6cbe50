"""The desk database is made and kept by its migrations."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from pausedesk.errors import BadInput
from pausedesk.store.desk.database import VERSION_TABLE
from pausedesk.store.desk.tables import metadata
from pausedesk.store.refunds import tables as _ledger  # noqa: F401
from tests.support.records import records

pytestmark = pytest.mark.both_databases


@pytest.mark.journey
def test_the_migrations_give_the_schema_that_the_code_declares(desk):
    with records(desk).database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_a_database_from_a_newer_release_is_left_alone(desk, make_desk):
    with records(desk).database.write() as connection:
        connection.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(BadInput, match="upgrade Pausedesk"):
        make_desk()
