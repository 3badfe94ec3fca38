"""A board that hashes in bytecode, at a CircuitPython Pico's pace: 17 ms a block."""

from rig import Board, Frame, Ticks, advance

from grainlet._runtime import BRIEF, load, viper
from grainlet._sha256 import use_engine

rounds = load("_sha256_bytecode")
real_compress = rounds.compress
quick = viper("_sha256_viper")  # only to spare an emulator the arithmetic


class Chip:
    polling = False


def slow_compress(state, data, at, constants):
    for _ in (quick.compress if quick else real_compress)(state, data, at, constants):
        pass
    for step in range(11):
        advance(Chip.polling * (1 + step % 2))
        yield BRIEF


def run_slowly(pause_ms, polls, readings_a_poll):
    """Returns the board, the polls' durations, and by how much each frame was late."""
    rounds.compress = slow_compress
    try:
        board = Board(sha256="bytecode", spool_kb=0)
        durations, delays, value = [], [], 0
        send = board.wire.send

        def send_and_note(frame, length):
            delays.append(board.node._ring.uptime() - Frame(bytes(frame[:length])).uptime)
            send(frame, length)

        board.wire.send = send_and_note
        for _ in range(polls):
            for _ in range(readings_a_poll):
                value += board.sensor.record_scaled(value)
            began, Chip.polling = Ticks.now, True
            board.node.poll()
            Chip.polling = False
            durations.append((Ticks.now - began) & Ticks.mask)
            board.answer()
            advance(pause_ms)
        assert board.has_taken(range(board.count))
        return board, durations, delays
    finally:
        Chip.polling = False
        rounds.compress = real_compress
        use_engine("auto")


def check_no_poll_outlasts_its_budget_and_no_frame_leaves_early():
    for pause_ms in (5, 50):
        board, durations, delays = run_slowly(pause_ms, 300, 1)
        assert max(durations) <= 20 and board.count > 200
        assert board.wire.opens == 1 and board.node.time()
        assert min(delays) >= 0 and sorted(delays)[len(delays) // 2] <= 100


def check_a_program_that_polls_once_a_second_keeps_up():
    board, durations, _ = run_slowly(1000, 90, 1)
    assert board.wire.opens == 1 and board.node.time() and board.count > 50
    assert max(durations[10:]) <= 20


def check_a_program_that_polls_once_a_second_may_record_much():
    board, durations, _ = run_slowly(1000, 90, 40)
    assert board.node.status()["refused"] == 0 and board.count > 2500
    assert max(durations) <= 1400 // 4


def check_a_program_that_polls_once_a_minute_is_served():
    board, _, _ = run_slowly(60000, 10, 1)
    assert board.wire.opens == 1 and board.node.time() and board.count >= 8
