"""Fixtures, and the markers that follow from them.

A test that takes `place`, `desk` or `make_desk` runs on SQLite. A test of SQL, locks or workers is marked
`both_databases`, and then runs once more on PostgreSQL.
"""

import gc
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from pausedesk.store.desk.database import Database
from tests.support.desks import migrated, open_desk
from tests.support.paths import ROOT
from tests.support.places import Place
from tests.support.postgres import NO_PGBOUNCER, NO_POSTGRES, Postgres, find_pgbouncer, find_postgres
from tests.support.records import close_records
from tests.support.warm import SETTING_PREFIXES

pytest.register_assert_rewrite("tests.support.playing", "tests.support.released")
pytest_plugins = ["tests.support.foreign", "tests.support.handing", "tests.support.on_servers"]

MEMORY = "/dev/shm"

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_configure():
    # The command's own threshold. At Python's, a tenth of the time goes to looking for garbage.
    gc.set_threshold(50_000)
    # Each commit on SQLite waits for the disk. No test cuts the power, so files in memory show all the same things.
    if "TMPDIR" not in os.environ and has_room_for_tests(MEMORY):
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY


def has_room_for_tests(folder):
    """A container's is often small, or may hold no programs."""
    usable = os.access(folder, os.W_OK) and not os.statvfs(folder).f_flag & os.ST_NOEXEC
    return usable and shutil.disk_usage(folder).free > 3 * 2**30


def pytest_generate_tests(metafunc):
    """A test that parametrizes `place` itself keeps its own choice, even in a module that is marked as a whole."""
    chosen = any("place" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if metafunc.definition.get_closest_marker("both_databases") and "place" in metafunc.fixturenames and not chosen:
        metafunc.parametrize("place", ["sqlite", "postgres"], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test by its folder, and as `server` if its folder, fixtures or parameters show that it needs one."""
    for item in items:
        if item.path.parent.name in ("unit", "contract"):
            item.add_marker(item.path.parent.name)
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if (
            item.path.is_relative_to(ROOT / "tests/e2e")
            or {"postgres", "url", "browser"} & set(item.fixturenames)
            or any(isinstance(parameter, str) and parameter == "postgres" for parameter in parameters)
        ):
            item.add_marker("server")


def pytest_collection_finish():
    # The imported modules never become garbage, and this spares every later collection from scanning them.
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Loading a graph changes the path, which a later test's child processes would inherit.
    monkeypatch.setattr(sys, "path", list(sys.path))
    # They would also import the script that Streamlit's AppTest puts in the place of this module.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setenv("XDG_STATE_HOME", f"{tmp_path}-state")
    for name in [name for name in os.environ if name.startswith(SETTING_PREFIXES)]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    if not find_postgres():
        pytest.skip(NO_POSTGRES)
    with Postgres() as server:
        yield server


@pytest.fixture
def pooler(postgres):
    if not find_pgbouncer():
        pytest.skip(NO_PGBOUNCER)
    return postgres.pooler


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "desk.sqlite"
    path.write_bytes(migrated())
    return path


@pytest.fixture(scope="session")
def migrated_postgres(postgres):
    """The URL of an empty desk database, which serves as a template."""
    with postgres.database() as url:
        Database(url).close()
        yield url


@pytest.fixture
def sqlite_place(tmp_path):
    return Place(tmp_path)


@pytest.fixture
def postgres_place(tmp_path, postgres, migrated_postgres):
    with postgres.database() as checkpoints, postgres.database(migrated_postgres) as database:
        yield Place(tmp_path, checkpoints_url=checkpoints, database_url=database)


@pytest.fixture
def place(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_place")


@pytest.fixture
def make_desk(place):
    """Opens a desk on the place. With `graphs` or `foreign=True`, on the application's store and with no demos."""
    with ExitStack() as stack:

        def make(graphs=(), *, foreign=False, **settings):
            settings = place.settings(foreign=foreign or bool(graphs), **settings)
            return stack.enter_context(open_desk(settings, graphs))

        yield make


@pytest.fixture
def desk(make_desk):
    return make_desk()


@pytest.fixture
def url(desk, place):
    with place.serve() as served:
        yield served


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop on this thread, so it must not outlive the module that needs it."""
    from playwright.sync_api import sync_playwright

    path = os.environ.get("CHROMIUM") or shutil.which(ROOT / ".tools/chromium") or shutil.which("chromium")
    if not path:
        pytest.skip("Chromium is missing: run `make tools`, or set CHROMIUM to a Chrome executable")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def new_page(browser):
    """Opens a URL in a browser session of its own."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    crashes = []
    with ExitStack() as stack:

        def open_page(url, **options):
            context = stack.enter_context(
                browser.new_context(**{"viewport": {"width": 1440, "height": 1100}} | options)
            )
            context.set_default_timeout(60_000)
            context.on("weberror", lambda error: crashes.append(error.error.stack or ""))
            page = context.new_page()
            page.goto(url)
            return page

        yield open_page
    assert [stack for stack in crashes if "/scripts/" in stack] == []


@pytest.fixture(autouse=True)
def _close_records():
    yield
    close_records()
