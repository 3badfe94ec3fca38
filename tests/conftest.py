import pytest
from hypothesis import settings

from grainwire import Store
from grainwire.store.sqlite.folder import DataFolder
from support.desk import Desk
from support.fleet import postgres_server
from support.site import Site

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150
)
settings.load_profile("seeded")

# Slow cases that repeat, on another link or runtime, what a case that always runs has shown.
FURTHER = (
    *(f"test_an_example[{one}]" for one in ("ready-uart:0", "gripper-uart:0", "imu-usb")),
    *(f"test_on_the_pico[{module}]" for module in ("spool", "parsers", "slow_hashing")),
    "test_program_module_and_library_on_each_link_and_runtime[embedded-c",
    "test_program_module_and_library_on_each_link_and_runtime[serial-cpython]",
    "test_a_bad_update_is_taken_back_and_says_why[hang on ",
    "test_wifi_is_tried_before_anything_is_changed[barn",
    "test_a_sleep_that_is_cut_short_starts_a_new_boot_with_the_right_time[flash]",
    "test_a_sleep_that_is_cut_short_starts_a_new_boot_with_the_right_time[a watchdog]",
    "test_a_command_a_setting_and_a_crash[uart:0]",
    "test_a_link_that_the_board_has_not_got_changes_nothing[mqtt",
    "test_the_occupancy_data_comes_back[mosquitto]",
    "test_either_end_starts_first_and_restarts_alone[serial-cpython]",
)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also the slow cases that repeat others")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        further = [item for item in items if item.name.startswith(FURTHER)]
        config.hook.pytest_deselected(items=further)
        items[:] = [item for item in items if item not in further]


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
def folder(site):
    with DataFolder(site.data) as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def readings(site):
    desk = Desk(site.data)
    desk.count(0, 100)
    desk.folder.segments.compact()
    desk.folder.close()
