import pytest

from tests.support.postgres import PgBouncer, PostgresServer, find_initdb, find_pgbouncer
from tests.support.programs import require
from wf.store.store import open_store


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    require(find_initdb() or "initdb")
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    require(find_pgbouncer() or "pgbouncer")
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer"])
def connect(request, tmp_path, monkeypatch):
    """Opens one more connection to a database that is new for this test."""
    if request.param != "sqlite":
        monkeypatch.setenv("WF_DATABASE_URL", request.getfixturevalue(request.param).new_database())
    opened = []

    def open_another():
        store = open_store(str(tmp_path / "home"))
        opened.append(store)
        return store

    yield open_another
    for store in opened:
        store.close()


@pytest.fixture
def store(connect):
    return connect()
