from array import array
from binascii import unhexlify

from rig import (
    DEVICE,
    KEY,
    OFFSET,
    Board,
    Frame,
    Random,
    Ticks,
    ack,
    advance,
    each_version,
    new_folder,
    raises,
    vectors,
    without_heap,
    write_config,
)

import grainlet
from grainlet._runtime import load, system
from grainlet._sha256 import derive


def check_the_golden_conversation():
    golden = vectors("frames")
    board = Board()
    node, wire, frames = board.node, board.wire, board.node._session._frames
    node._ring.boot = unhexlify(golden["boot"])
    frames.buffer[3:19] = frames._sender = DEVICE + node._ring.boot
    frames.buffer[65:70] = b"\x00\x01\x00\x01\x00"
    free_heap, system.free_heap = system.free_heap, lambda: 100000
    try:
        air = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
        imu = node.sensor(
            "imu-1", "imu", channels=("az", "ax", "ay"), decimals=3, frame_id="base_link"
        )
        advance(500)
        air.record(21.53)
        advance(250)
        imu.record((9.81, 0.15, -0.03))
        air.record("open")
        for step in golden["exchange"]:
            advance(step["uptime"] - node._ring.uptime())
            if step is golden["exchange"][-1]:
                node.poll(0)
                air.record_scaled(-5)
                node.record_grain(unhexlify(golden["grains"][4]))
            for _ in range(4):
                if not wire.sent:
                    node.poll(0)
            # Health has since grown by four bytes, and it takes prompts, as the format allows.
            was = unhexlify(step["frame"])
            was = was[:2] + bytes((was[2] | 8 * (was[1] == 1),)) + was[3:]
            frame = was[:44] + b"\x1d" + was[45:70] + bytes(4) + was[70:-32]
            tag = derive(derive(KEY, b"grainlet frame"), frame)
            assert wire.sent.pop() == frame + tag, step["name"]
            if step["ack"]:
                wire.acks.append(unhexlify(step["ack"]))
    finally:
        system.free_heap = free_heap
    node.poll()
    assert node.pending == 0
    assert node.time() == (190634400, 400)


def check_ten_thousand_records_with_the_heap_locked():
    """Field case: micropython/micropython 6455, ENOMEM on connecting."""
    board = Board()
    node = board.node
    group = grainlet.SyncGroup("capture")
    imu = node.sensor("imu", "imu", channels=("x", "y", "z"), sync_group=group)
    axes = array("i", (1, -2, 3))

    def record(first):
        taken = 0
        for value in range(first, first + 1000):
            taken += board.sensor.record_scaled(value * 100003)
        return taken

    for first in range(0, 10000, 1000):
        assert without_heap(lambda first=first: record(first)) == 1000
        board.drain()
    assert board.has_taken(value * 100003 for value in range(10000))
    assert without_heap(lambda: imu.record_scaled(axes)) is True
    assert without_heap(lambda: imu.record_scaled(None)) is False
    assert without_heap(lambda: record(0) + record(0)) < 1024  # a full ring refuses for free too


def check_a_value_out_of_range_is_a_fault_that_is_sent_and_allocates_nothing():
    node = Board().node
    probe = node.sensor("probe", "temperature", decimals=2, valid=(-55, 84.5))
    pair = node.sensor("pair", "force", channels=("x", "y"), valid=(None, 50))
    inside, outside = (-99999, 50), (0, 51)
    for value, is_valid in ((-5500, True), (8450, True), (8451, False), (-12700, False)):
        assert without_heap(lambda value=value: probe.record_scaled(value)) is is_valid
    assert without_heap(lambda: pair.record_scaled(inside)) is True
    assert without_heap(lambda: pair.record_scaled(outside)) is False
    assert probe.record("85.0") is False and probe.record("warm") is True
    assert node.pending == 8


def check_a_kind_or_a_range_that_is_none_is_refused():
    node = Board().node
    for keywords in ({"kind": "meter"}, {"valid": (2, 1)}, {"valid": 5}, {"valid": (None, None)}):

        def declare(keywords=keywords):
            node.sensor("probe", "temperature", **keywords)

        raises(ValueError, declare, next(iter(keywords)) + " must be")


def check_a_live_sensor_sends_at_each_poll_and_asks_for_no_commit():
    board = Board()
    node, sent = board.node, board.wire.sent
    force = node.sensor("force", "force", live=True)
    force.record_scaled(0)
    board.drain()
    board.drain()
    for value in range(1, 101):
        advance(5)
        assert without_heap(lambda value=value: force.record_scaled(value)) is True
        for _ in range(4):  # a chip may take several steps
            node.poll(0)
        frame = Frame(sent[-1])
        assert (len(sent), frame.first, frame.count) == (value, value, 1)
        assert frame.flags & 16 and not frame.urgent
    board.drain()
    assert board.has_taken(range(101))


def check_an_idle_poll_allocates_nothing():
    board = Board()
    board.drain()
    board.drain()

    def idle():
        for _ in range(100):
            advance(10)
            board.node.poll()

    without_heap(idle)
    assert board.node.connected


def check_recording_from_a_scheduled_callback_in_the_middle_of_a_record():
    try:
        from micropython import schedule
    except ImportError:
        return
    for entries in each_version("_entries", load("_sensor"), "push_entry", "push"):
        record_while_interrupted(Board(ring=1000), entries, schedule)


def record_while_interrupted(board, entries, schedule):
    interrupts = []
    lock = entries._lock

    def interrupt(_):
        interrupts.append(board.sensor.record_scaled(-1 - len(interrupts)))

    def lock_with_an_interrupt_pending():
        entries._lock = lock
        schedule(interrupt, None)
        return lock()

    for value in range(300):
        entries._lock = lock_with_an_interrupt_pending
        assert board.sensor.record_scaled(value)
    board.drain()
    assert interrupts == [True] * 300
    assert sorted(board.values()) == list(range(-300, 300))


def check_viper_and_bytecode_make_the_same_frames():
    bodies = []
    for entries in each_version("_entries", load("_run"), "_pack_plain", "pack_plain"):
        push, load("_sensor").push_entry = load("_sensor").push_entry, entries.push
        try:
            bodies.append(runs_of_mixed_readings(Random(7)))
        finally:
            load("_sensor").push_entry = push
    assert len(bodies[0]) > 8 and bodies[0] == bodies[-1]


def runs_of_mixed_readings(random):
    """Each run, from its first number on."""
    node = Board(spool_kb=0, ring=700).node
    group = grainlet.SyncGroup("g")
    one = node.sensor("one", "t")
    sensors = (one, one, one, node.sensor("other", "t"), node.sensor("held", "t", sync_group=group))
    axes = node.sensor("axes", "t", channels=("y", "x"))
    edges = (0, 31, 32, 127, 128, 255, 256, 32767, 32768, 65535, 65536, 0x3FFFFFFE, 1 << 40)
    ring, run, runs = node._ring, node._outbox.run, []
    for _ in range(3):  # round the ring
        while not ring.refused:
            value = edges[random.below(12 if random.below(9) else 13)] + random.below(2)
            value = -value if random.below(2) else value
            if random.below(4):
                sensors[random.below(5)].record_scaled(value if random.below(30) else "text")
            else:
                axes.record_scaled((value, random.below(300)))
            advance(
                random.below(1 << random.below(18 if random.below(50) else 24)) << random.below(4)
            )
            ring.now()
        ring.refused = 0
        while ring.used > 100:
            run.begin(ring.first, ring.tail, 914)
            while run.extend():
                pass
            runs.append(bytes(run.out[8 : run.end]))
            ring.release(ring.first + run.count, run.at)
    return runs


def check_faults_are_counted_and_never_stored():
    board = Board()
    air = board.node.sensor("air", "temperature", decimals=1)
    taken = [air.record(value) for value in (21.5, float("nan"), float("inf"), None, 21.6)]
    assert taken == [True, False, False, False, True]
    assert air.record("x" * 500) is False
    board.drain()
    assert board.values() == [215, 216]
    assert board.node.status()["faults"] == 4


def check_a_full_ring_pushes_back_while_acks_are_coming():
    board = Board(ring=100)
    board.drain()
    taken = 0
    for value in range(150):
        taken += board.sensor.record_scaled(value)
        board.node.poll()
    assert taken == 100
    assert board.node.status()["refused"] == 50
    assert not board.node._outbox.backlog()
    board.drain()
    assert board.values() == list(range(100))


def check_an_unanswered_frame_is_sent_again_unchanged():
    board = Board()
    board.drain()
    board.drain()
    board.sensor.record_scaled(7)
    for _ in range(30):
        advance(100)
        board.node.poll()
    first, second = board.wire.sent
    assert first[74:-32] == second[74:-32]
    assert board.node.pending == 1


def check_frames_are_few_while_a_commit_is_awaited():
    board = Board()
    board.sensor.record_scaled(-1)  # a boot's first run goes alone
    board.drain()
    advance(200)
    for value in range(100):
        board.sensor.record_scaled(value)
        board.node.poll()
        advance(10)
    assert [Frame(frame).count for frame in board.wire.sent] == [1, 45, 45]
    board.answer()
    advance(50)
    board.node.poll()
    assert board.node.pending == 9
    board.drain()
    assert board.values() == list(range(-1, 100))


def check_forged_and_foreign_acks_free_nothing():
    board = Board()
    board.drain()
    board.sensor.record_scaled(7)
    advance(200)
    board.node.poll()
    frame = Frame(board.wire.sent[-1])
    good = ack(frame, 1)
    board.wire.acks += [
        ack(frame, 1, key=bytes(32)),
        good[:-1],
        b"\x01",
        good[:59] + b"\x02" + good[60:],
    ]
    frame.boot = bytes(8)
    board.wire.acks.append(ack(frame, 1))
    advance(100)
    board.node.poll()
    assert (board.node.pending, board.node.status()["bad_acks"]) == (1, 5)
    board.wire.acks.append(good)
    advance(100)
    board.node.poll()
    assert board.node.pending == 0


def check_a_late_or_replayed_ack_cannot_set_the_time():
    board = Board()
    board.node.poll()
    hello = Frame(board.wire.sent[0])
    for _ in range(30):
        advance(100)
        board.node.poll()
    board.wire.sent.clear()
    board.wire.acks.append(ack(hello, offset=OFFSET + 3000))
    board.node.poll()
    assert board.node.time() is None
    while board.node.time() is None:
        board.drain()
    board.node.poll()
    right = board.node.time()
    board.wire.acks.append(ack(hello, offset=OFFSET + 3000))
    board.node.poll()
    assert right is not None and board.node.time() == right


def check_a_program_that_polls_once_a_minute():
    board = Board()
    for value in range(8):
        board.sensor.record_scaled(value)
        board.node.poll()
        board.answer()
        advance(60000)
    assert board.values() == list(range(8))
    assert board.wire.opens == 1 and board.node.time()


def check_ticks_wrap():
    """Field case: adafruit/circuitpython 9434, ticks wrap."""
    for bits in (29, 30):
        Ticks.mask = (1 << bits) - 1
        Ticks.now = Ticks.mask - 99
        board = Board()
        board.go_offline()
        for value in range(20):
            board.sensor.record_scaled(value)
            advance(200)
            board.node.poll()
        assert board.wire.opens > 3
        board.drain()
        assert [reading[2] for reading in board.stored] == list(range(0, 4000, 200))
        del board  # a Pico has no room for two


def check_months_of_uptime_with_readings_held_in_ram():
    """Field case: adafruit/Adafruit_CircuitPython_MiniMQTT 209, coarse float time."""
    board = Board(spool_kb=0)
    board.go_offline()
    day = 86400000
    for days in range(90):
        if days % 10 == 0:
            board.sensor.record_scaled(days)
        advance(day)
        board.node.poll()
    before = board.node._ring.uptime()
    assert board.node.flush(100) is False
    assert 100 <= board.node._ring.uptime() - before <= 102
    board.drain()
    assert [reading[2] for reading in board.stored] == [days * day for days in range(0, 90, 10)]


def check_enomem_backs_off_and_closes_every_time():
    """Field case: micropython/micropython 6455, ENOMEM on connecting."""
    board = Board()
    board.wire.error = OSError(12)
    times = []
    while board.wire.opens < 50:
        opens = board.wire.opens
        advance(250)
        board.node.poll()
        if board.wire.opens > opens:
            times.append(board.node._ring.uptime())
            assert board.sensor.record_scaled(len(times))
    pauses = [times[i + 1] - times[i] for i in range(49)]
    assert board.wire.closes == 50
    assert pauses[0] <= 500 and 5000 <= min(pauses[10:]) < max(pauses[10:]) <= 10250
    board.drain()
    assert board.values() == list(range(1, 51))


def check_declaring_a_sensor_again_gives_the_same_one():
    node = Board().node
    assert node.sensor("a", "b", decimals=1) is node.sensor("a", "b", decimals=1)
    for number in range(125):
        node.sensor("s%d" % number, "b")
    raises(ValueError, lambda: node.sensor("one too many", "b"), "127")


def check_bad_configurations_are_named():
    path = new_folder()[0] + "/node.json"
    raises(OSError, lambda: grainlet.Node(path), "node.json")
    for settings, words in (
        ({"version": 2}, "newer"),
        ({"key": "00"}, "key is damaged"),
        ({"rign": 5}, "rign is not a setting"),
        ({"ring": "5"}, "ring must be"),
        ({"link": "carrier-pigeon"}, "link must be"),
        ({"link": "mqtts://host"}, "pin"),
    ):
        write_config(path, **settings)
        raises(ValueError, lambda: grainlet.Node(path), words)
    with open(path, "w") as file:
        file.write("name = boiler")
    raises(ValueError, lambda: grainlet.Node(path), "JSON")


def check_the_word_that_the_gateway_has_restarted_is_tested():
    board = Board()
    board.drain()
    for value in range(40):  # anybody can say so, as often as they like
        board.wire.acks.append(b"")
        board.sensor.record_scaled(value)
        advance(100)
        board.node.poll()
        board.answer()
    board.drain()
    assert board.wire.opens == 1 and board.values() == list(range(40))
    board.wire.acks.append(b"")
    began = Ticks.now
    while board.node.connected:
        advance(50)
        board.node.poll()
    assert len(board.wire.sent) >= 4 and 1200 < Ticks.now - began < 1400


def check_a_full_stack_is_one_more_failure_of_the_link():
    board = Board()
    board.wire.error = RuntimeError("pystack exhausted")
    board.node.poll()
    assert board.node.status()["error"] == "link: pystack exhausted"
    board.drain()


def check_garbage_is_collected_before_the_heap_is_called_low():
    free = [5000]
    before = system.free_heap, system.collect
    system.free_heap, system.collect = lambda: free[-1], lambda: free.append(150000)
    try:
        board = Board()
        board.node.poll()
    finally:
        system.free_heap, system.collect = before
    assert int.from_bytes(board.wire.sent[0][45:49], "big") == 150000
