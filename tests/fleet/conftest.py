import contextlib
from pathlib import Path

import pytest

from postgres import Postgres
from support.fleet import Fleet
from support.needs import program


def _server():
    return Postgres(Path(program("postgres")), fsync="off", shared_buffers="32MB")


@pytest.fixture(scope="session")
def postgres():
    with _server() as server:
        yield server


@pytest.fixture(scope="session")
def spare_servers():
    """Two more, which a test may kill if it starts them again."""
    with _server() as first, _server() as second:
        yield first, second


@pytest.fixture
def fleet(postgres, tmp_path):
    with contextlib.closing(Fleet(postgres, tmp_path)) as made:
        yield made


@pytest.fixture
def north(fleet):
    return fleet.gateway("north")


@pytest.fixture
def south(fleet):
    return fleet.gateway("south")
