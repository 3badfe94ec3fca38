import pytest
from hypothesis import settings

from grainwire import Store
from support.desk import Desk
from support.site import Site

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_real_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAINWIRE_DATA", str(tmp_path / "default-data"))
    monkeypatch.delenv("GRAINWIRE_HUB", raising=False)


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    made.close()


@pytest.fixture
def store(site):
    with Store(site.data) as made:
        yield made


@pytest.fixture
def readings(site):
    desk = Desk(site.data)
    desk.count(0, 100)
    desk.folder.segments.compact()
    desk.folder.close()
