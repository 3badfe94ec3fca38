"""Failures reported of similar systems, with board and gateway together on virtual time.

A "Field case" here or in another test names the report: a project on GitHub, and its number there.
"""

from contextlib import closing

import pytest

from grainwire.ingest.frames import parse_health
from grainwire.oms.grain import decode
from simulator.world import START_MS, World, value_of

DAY_MS = 86_400_000


@pytest.fixture
def world():
    with closing(World()) as made:
        yield made


@pytest.fixture
def board(world):
    made = world.add_board()
    made.start()
    return made


def errors(world, board):
    """For each stored reading, oldest first: how far its time is from the truth."""
    return [g["created_at"] - board.taken[value_of(g)].true_ms for g in world.stored(board)]


def clocks(world, board):
    return [grain["context"]["gw:clock"] for grain in world.stored(board)]


def all_once(world, board):
    return world.drain() and list(map(value_of, world.stored(board))) == list(
        range(len(board.taken))
    )


def record_for(world, board, seconds):
    for _ in range(seconds):
        board.record()
        world.run(1000)


def test_the_boards_epoch_and_tick_count_do_not_matter(world):
    """Field case: micropython/micropython 16490, two epochs."""
    world.gateway.start()
    boards = [world.add_board(), world.add_board()]
    boards[1].first_tick = 946_684_800
    for each in boards:
        each.start()
    world.run(1000)
    for each in boards:
        each.record()
    assert world.drain()
    assert errors(world, boards[0]) == errors(world, boards[1]) == [2]


def test_faults_reach_the_gateway_as_a_count_and_never_as_values(world, board):
    """Field case: arendst/Tasmota 4147, NaN."""
    world.gateway.start()
    air = board.call(lambda node: node.sensor("dht", "temperature", decimals=1))
    for value in (21.5, float("nan"), float("inf"), None, 21.6):
        board.call(lambda _node, value=value: air.record(value))
    assert world.drain()
    assert [grain["object"] for grain in world.stored(board)] == ["21.5", "21.6"]
    assert parse_health(world.gateway.folder.boots.latest(board.device.id).health)["faults"] == 3


@pytest.mark.parametrize("minutes", [1, 15, 60])
def test_a_program_that_flushes_and_then_waits_long_keeps_its_times_synced(world, board, minutes):
    world.gateway.start()
    world.run(3000)
    for _ in range(5):
        world.pass_time(minutes * 60_000)
        board.record()
        assert board.call(lambda node: node.flush())
    assert all_once(world, board)
    assert set(clocks(world, board)) <= {"synced", "reconstructed"}


def test_a_reading_from_before_the_first_contact_gets_its_true_time(world, board):
    """Field case: arendst/Tasmota 6890, dated 1970."""
    world.gateway.start()
    world.pass_time(7_000)
    board.record()
    world.pass_time(13_000)
    assert world.drain()
    (grain,) = world.stored(board)
    assert abs(grain["created_at"] - (START_MS + 7_000)) <= 2
    assert grain["context"]["gw:clock"] == "reconstructed"
    original = decode(world.gateway.folder.readings.grain(bytes.fromhex(grain["derived_from"][0])))
    assert original["created_at"] == 946_684_807_000  # 2000-01-01T00:00:07


@pytest.mark.parametrize("sleeps", [True, False])
def test_an_ack_lost_just_before_a_reset(world, board, sleeps):
    """Field case: knolleary/pubsubclient 690, lost before sleep."""
    world.gateway.start()
    record_for(world, board, 1)
    assert world.drain()
    board.link.drops_acks = True
    board.record()
    assert board.call(lambda node: node.flush(2000)) is False
    assert len(world.stored(board)) == 2
    board.link.drops_acks = False
    if sleeps:
        board.call(lambda node: node.deepsleep(60_000))
    else:
        board.cut_power()
        board.start()
        assert board.pending()
    assert all_once(world, board)


def test_with_no_broker_flush_gives_up_on_time_and_spools(world, board):
    """Field case: stefanbode/Sonoff-Tasmota 21, awake with no broker."""
    board.link.refusing = True
    board.record()
    assert board.call(lambda node: node.flush(2000)) is False
    assert 2000 <= world.now_ms <= 2050
    board.cut_power()
    assert not board.lost_from_ram


def test_a_clock_that_runs_fast_through_sleep_is_corrected(world, board):
    """Field case: espressif/esp-idf 6687, drift in sleep."""
    world.gateway.start()
    board.drift = 0.03
    record_for(world, board, 2)
    board.link.refusing = True
    for _ in range(3):
        board.call(lambda node: node.deepsleep(100_000))
        world.pass_time(97_100)
        board.record()
    board.link.refusing = False
    record_for(world, board, 3)
    assert all_once(world, board)
    assert max(map(abs, errors(world, board))) < 200  # the board's own times are up to 9 s out
    assert clocks(world, board)[2:5] == ["reconstructed"] * 3


def test_a_wiped_board_is_not_mistaken_for_duplicates(world, board):
    """Field case: adafruit/circuitpython 7065, a cut wipes the drive."""
    world.gateway.start()
    for _ in range(2):
        record_for(world, board, 3)
        assert world.drain()
        board.cut_power()
        board.flash.files = {"grainlet.json": board.flash.files["grainlet.json"]}
        board.start()
    assert all_once(world, board)


def test_a_wiped_board_with_no_entropy_repeats_its_boot_id_and_loses_nothing(world):
    world.gateway.start()
    board = world.add_board()
    for seconds in (20, 3, 30):
        board.cut_power()
        board.random.seed(1)
        board.start()
        record_for(world, board, seconds)
        assert world.drain()
    assert len({taken.boot for taken in board.taken}) == 1
    assert all_once(world, board) and max(map(abs, errors(world, board))) < 50


def test_a_gateway_that_boots_three_days_slow(world, board):
    """Field case: guysoft/OctoPi 606, the Pi boots slow."""
    gateway = world.gateway
    gateway.reboot_host()
    gateway.clock_error_ms, gateway.synchronised = -3 * DAY_MS, False
    gateway.start()
    record_for(world, board, 90)
    world.run(1500)
    assert (board.pending(), board.call(lambda node: node.time()), world.stored(board)) == (
        0,
        None,
        [],
    )
    assert gateway.folder.boots.totals()[board.device.id].stored == 90
    gateway.clock_error_ms, gateway.synchronised = 0, True
    assert all_once(world, board) and max(map(abs, errors(world, board))) < 50
    assert set(clocks(world, board)) == {"reconstructed"}

    gateway.clock_error_ms, gateway.synchronised = 3650 * DAY_MS, False
    record_for(world, board, 20)
    gateway.clock_error_ms = 0
    record_for(world, board, 5)
    assert all_once(world, board) and max(map(abs, errors(world, board))) < 50


def test_waiting_readings_are_dated_though_board_and_gateway_have_both_restarted(world, board):
    gateway = world.gateway
    gateway.reboot_host()
    gateway.clock_error_ms, gateway.synchronised = -3 * DAY_MS, False
    gateway.start()
    record_for(world, board, 5)
    world.run(1500)
    board.cut_power()
    gateway.kill()
    gateway.clock_error_ms, gateway.synchronised = 0, True
    gateway.start()
    board.start()
    assert all_once(world, board) and max(map(abs, errors(world, board))) < 50


def test_a_boot_that_never_reached_a_gateway_gets_bounds(world, board):
    world.gateway.start()
    record_for(world, board, 3)
    assert world.drain()
    board.link.refusing = True
    for _ in range(2):
        board.cut_power()
        world.pass_time(600_000)
        board.start()
        record_for(world, board, 2)
        board.call(lambda node: node.close())
    board.cut_power()
    board.start()
    board.link.refusing = False
    assert all_once(world, board) and clocks(world, board)[3:] == ["unknown"] * 4
    for grain in world.stored(board)[3:]:
        bounds = [int(grain["context"][name]) for name in ("gw:not_before", "gw:not_after")]
        assert bounds[0] <= grain["created_at"] <= board.taken[value_of(grain)].true_ms <= bounds[1]


def test_everything_recorded_and_played_again_changes_nothing(world, board):
    world.gateway.start()
    record_for(world, board, 30)
    assert world.drain()
    world.run(3_600_000, 5000)
    before = world.stored(board)
    for frame in list(board.link.frames):
        board.link.to_gateway(frame)
    for ack in list(board.link.acks):
        board.link.to_board(ack)
    world.run(3000)
    assert world.stored(board) == before
    record_for(world, board, 3)
    assert all_once(world, board) and max(map(abs, errors(world, board))) < 50


def test_a_link_too_slow_to_confirm_a_time_still_delivers(world, board):
    world.gateway.start()
    board.link.congested = True
    record_for(world, board, 20)
    assert all_once(world, board) and set(clocks(world, board)) == {"estimated"}


def test_a_restore_from_backup_shows_as_a_gap(world, board):
    world.gateway.start()
    for step in (world.gateway.back_up, world.gateway.restore):
        record_for(world, board, 5)
        assert world.drain()
        step()
    world.gateway.start()
    record_for(world, board, 5)
    assert world.drain()
    assert list(map(value_of, world.stored(board))) == [*range(5), *range(10, 15)]
    assert [gap[1:] for gap in world.gateway.folder.boots.gaps(board.device.id, 9)] == [(5, 5)]
