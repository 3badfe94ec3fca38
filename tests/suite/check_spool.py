import os
import struct
from binascii import crc32

from rig import (
    DEVICE,
    Board,
    Entropy,
    Frame,
    Random,
    advance,
    finish,
    new_folder,
    raises,
    write_config,
)

from grainlet._runtime import system


def record_offline(board, values, pause_ms=10):
    board.go_offline()
    for value in values:
        assert board.sensor.record_scaled(value)
        advance(pause_ms)
        board.node.poll()


def files(board, ending=".run"):
    folder = board.folder + "/grainlet.spool"
    return [folder + "/" + name for name in sorted(os.listdir(folder)) if name.endswith(ending)]


def read(path):
    with open(path, "rb") as file:
        return file.read()


def write(path, data):
    with open(path, "wb") as file:
        file.write(data)


def check_a_healthy_link_writes_nothing():
    """Field case: littlefs-project/littlefs 581, an erase for each append."""
    board = Board()
    erases = board.flash and board.flash.erases
    for value in range(1000):
        board.sensor.record_scaled(value)
        advance(100)
        board.node.poll()
        board.answer()
    board.drain()
    assert board.values() == list(range(1000))
    assert os.listdir(board.folder) == ["grainlet.json"]
    assert not board.flash or board.flash.erases == erases


def check_an_outage_costs_few_erases_and_survives_a_reset():
    """Field case: littlefs-project/littlefs 581, an erase for each append."""
    board = Board()
    erases = board.flash and board.flash.erases
    record_offline(board, range(5000))
    assert board.node.flush(0) is False
    sizes = [os.stat(path)[6] for path in files(board)]
    assert max(sizes) <= 4096 and sum(sizes) < 6 * 5000
    assert not board.flash or board.flash.erases - erases <= 4 * (sum(sizes) // 4096 + 1)
    board = Board(board.folder)
    assert board.node.pending == 5000
    board.sensor.record_scaled(5000)
    board.drain()
    assert board.has_taken(range(5001))
    assert files(board, "") == []


def check_a_reading_stays_in_ram_only_for_the_time_set():
    board = Board(ram_ms=5000)
    record_offline(board, [1], 4900)
    assert not board.node._outbox.backlog()
    advance(100)
    board.node.poll()
    assert Board(board.folder).node.pending == 1


def check_a_cut_at_every_byte_keeps_the_whole_records():
    """Field case: adafruit/circuitpython 7065, a cut wipes the drive."""
    board = Board()
    ends = []
    for first in (0, 3, 6):
        record_offline(board, range(first, first + 3))
        board.node.close()
        ends.append(os.stat(files(board)[0])[6])
    ends[0] -= 12  # a run ends in an empty sequel, without which it is whole too
    path = files(board)[0]
    whole = read(path)
    for length in range(len(whole) + 1):
        write(path, whole[:length])
        after = Board(board.folder, ring=1)
        intact = list(range(3 * sum(end <= length for end in ends)))
        assert after.node.pending == len(intact)
        record_offline(after, [99])
        after.node.close()
        after.drain()
        assert after.values() == intact + [99], length


def check_damage_in_the_middle_shows_as_a_gap():
    board = Board()
    ends = []
    for first in (0, 3, 6):
        record_offline(board, range(first, first + 3))
        board.node.close()
        ends.append(os.stat(files(board)[0])[6])
    data = bytearray(read(files(board)[0]))
    data[ends[1] - 1] ^= 0x40
    write(files(board)[0], data)
    record_offline(board, [9])  # starts a run of its own
    board.node.close()
    board.drain()
    assert (board.values(), board.lost) == ([0, 1, 2, 9], 6)


def check_sequels_give_the_readings_that_were_taken():
    for seed in range(4):
        spool_at_random(Random(seed))


def spool_at_random(random):
    board = Board(ring=300)
    board.drain()
    count = taken = 0  # a checksum of their times and values
    for _ in range(40):
        board.go_offline()
        sensors = (board.sensor, board.node.sensor("other", "counter"))
        for _ in range(1 + random.below(3 if random.below(8) else 290)):
            value = random.below(1 << random.below(23)) - 40
            assert sensors[random.below(2)].record_scaled(value)
            taken = (taken * 31 + board.node._ring.uptime() * 7 + value) % 1000003
            count += 1
            advance(random.below(1 << random.below(18)))
        board.node.close()
        if not random.below(4):
            board.node.deepsleep(random.below(1 << 22) << random.below(12))
            board = Board(board.folder, ring=300)
    assert board.node.pending == count
    board.drain()
    assert (board.count, board.lost, board.checksum) == (count, 0, taken)


def check_a_slow_sensor_takes_few_bytes_and_few_frames():
    board = Board()
    for value in range(300):
        record_offline(board, [2000 + value], 60000)
    assert sum(os.stat(path)[6] for path in files(board)) < 21 * 300
    board.wire.error = None
    frames = []
    send, board.wire.send = board.wire.send, lambda *frame: frames.append(send(*frame))
    board.drain()
    assert board.values() == list(range(2000, 2300)) and len(frames) < 12


def check_no_reading_joins_a_run_that_is_on_its_way():
    board = Board()
    board.drain()
    for value in range(2):  # a boot's first run goes alone, so it takes two
        record_offline(board, [2 * value])
        board.node.close()
        board.wire.error = None
        while not board.node._outbox.flight:
            board.answer()
            advance(100)
            board.node.poll()
        board.sensor.record_scaled(2 * value + 1)
        board.node._spill(False)
        board.drain()
    assert (board.values(), board.lost) == ([0, 1, 2, 3], 0)


def check_a_spool_of_version_1_is_sent_and_not_added_to():
    board = Board()
    record_offline(board, [1, 2])
    board.node.close()
    path = files(board)[0]
    old = b"GLS\x01\xfe" + read(path)[5:-12]
    write(path, old)
    board = Board(board.folder)
    record_offline(board, [3])
    board.node.close()
    assert read(path) == old
    board.drain()
    assert board.values() == [1, 2, 3]


def check_a_spool_wiped_under_a_running_node_blocks_nothing():
    board = Board(spool_kb=12)
    record_offline(board, range(1200))
    for path in files(board, ""):
        os.remove(path)
    os.rmdir(board.folder + "/grainlet.spool")
    board.node.close()
    record_offline(board, range(1200, 1500))
    board.node.close()
    board.drain()
    assert 0 < board.lost < 1200 and board.values() == list(range(board.lost, 1500))


def check_overflow_drops_the_oldest_and_accounts_for_all():
    board = Board(spool_kb=12)
    record_offline(board, range(100))
    board.node.close()
    board = Board(board.folder, spool_kb=12)
    record_offline(board, range(100, 6000))
    assert len(files(board)) <= 3
    board.drain()
    assert board.lost > 100 and board.has_taken(range(board.lost, 6000))


def check_a_flash_smaller_than_the_spool():
    folder, flash = new_folder(12)
    if flash:
        write_config(folder + "/grainlet.json")
        board = Board(folder)
        board.go_offline()
        taken = 0
        for _ in range(12000):
            taken += board.sensor.record_scaled(taken)
            advance(10)
            board.node.poll()
        board.drain()
        assert board.node.status()["spool_errors"] and taken > 11000
        assert board.lost and board.has_taken(range(board.lost, taken))


def check_a_spooled_shape_outlives_the_program_that_made_it():
    board = Board()
    other = board.node.sensor("gone", "counter")
    other.record_scaled(1)
    board.node.close()
    spool = Board(board.folder).node._outbox.spool
    assert finish(spool.finding_shape(other._id)) == other._definition
    write(files(board, ".shape")[0], b"damaged")
    assert finish(spool.finding_shape(other._id)) == b""


def check_a_newer_spool_is_refused_and_left_alone():
    board = Board()
    record_offline(board, [1])
    board.node.close()
    newer = b"GLS\x03\xfc" + read(files(board)[0])[5:]
    write(files(board)[0], newer)
    raises(ValueError, lambda: Board(board.folder), "newer")
    assert read(files(board)[0]) == newer


def check_deep_sleep_carries_boot_number_and_uptime_once():
    board = Board()
    board.drain()
    started = board.node._ring.uptime()
    for value in range(3):
        record_offline(board, [value], 50)
        board.node.deepsleep(300000)
        board = Board(board.folder)
    assert board.node.time() is not None
    board.drain()
    boot = board.node._ring.boot
    assert board.stored == [(boot, n, started + 300050 * n, n) for n in range(3)]
    assert Board(board.folder).node._ring.boot != boot  # a crash after waking is a new boot


def check_a_sleep_state_of_version_1_is_read_and_a_newer_one_is_a_new_boot():
    folder = Board().folder
    for version, carried in ((1, True), (3, False)):
        state = b"GLW" + bytes((version,)) + DEVICE
        state += struct.pack(">8sQQ17sI", b"boot-id!", 7, 5000, bytes(17), 2)
        write(folder + "/grainlet.sleep", state + struct.pack(">I", crc32(state)))
        ring = Board(folder).node._ring
        assert ((ring.boot, ring.first, ring.uptime()) == (b"boot-id!", 7, 5000)) == carried


def check_boot_ids_differ_even_with_no_entropy():
    Entropy.stuck = system.WEAK_ENTROPY = True
    try:
        folder = Board().folder
        boards = [Board(folder) for _ in range(3)]
    finally:
        Entropy.stuck = system.WEAK_ENTROPY = False
    for board in boards:
        board.node.poll()
    assert len({Frame(board.wire.sent[0]).boot for board in boards}) == 3
