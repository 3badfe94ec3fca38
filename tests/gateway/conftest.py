import pytest

from support.desk import Desk


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path / "data")
    yield made
    made.folder.close()
