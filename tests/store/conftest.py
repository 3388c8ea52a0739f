import pytest

from tests.support.postgres import PostgresServer, find_initdb
from tests.support.programs import require
from wf.store.store import open_store


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    require(find_initdb() or "initdb")
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def connect(request, tmp_path, monkeypatch):
    """Opens one more connection to a database that is new for this test."""
    if request.param == "postgres":
        monkeypatch.setenv("WF_DATABASE_URL", request.getfixturevalue("postgres").new_database())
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
