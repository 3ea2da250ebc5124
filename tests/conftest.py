import gc

import pytest

from tests.support import optional
from tests.support import postgres as servers


@pytest.fixture(scope="session")
def postgres_server():
    optional.library("psycopg")
    if not servers.programs():
        (pytest.fail if optional.STRICT else pytest.skip)("PostgreSQL is not installed")
    server = servers.Server()
    yield server
    server.close()


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database."""
    gc.collect()  # earlier tests' monitors, with their connections
    return postgres_server.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A monitor's `path`, in each store."""
    return tmp_path / "db" if request.param == "sqlite" else request.getfixturevalue("postgres")
