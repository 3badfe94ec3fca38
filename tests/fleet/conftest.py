import contextlib

import pytest

from support.fleet import Fleet, postgres_server


@pytest.fixture(scope="session")
def spare_servers():
    """Two more, which a test may kill if it starts them again."""
    with postgres_server() as first, postgres_server() as second:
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
