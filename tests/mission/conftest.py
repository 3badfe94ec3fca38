import pytest

from grainwire import Robot
from support.workshop import Workshop


@pytest.fixture
def robots(site):
    """Opens a robot on the site's store, or on another folder."""
    opened = []

    def open_one(name="arm", folder=None, **options):
        opened.append(Robot(site.path / folder if folder else site.data, name, **options))
        return opened[-1]

    yield open_one
    for robot in opened:
        robot.close()


@pytest.fixture
def robot(robots):
    return robots()


@pytest.fixture
def shop(site, monkeypatch):
    made = Workshop(site.data, monkeypatch)
    yield made
    made.desk.folder.close()
