import json

from rig import Board, without_heap


def _limit(sensor, channel="", **test):
    return dict(test, rule="ab" * 8, sensor=sensor, channel=channel)


def _send(board, limits):
    """As the order of kind 12 does."""
    try:
        steps = board.node._obeying()._obeying(12, 0, json.dumps(limits).encode())
        while True:
            next(steps)
    except StopIteration as end:
        return end.args[0][0]


def _breaking(sensor, values):
    found = []
    for value in values:
        sensor.on_breach(lambda value=value: found.append(value))
        sensor.record(value)
    return found


def check_each_kind_of_limit_on_each_kind_of_value():
    board = Board()
    assert _send(board, []) == 2  # refused, with no on_breach
    force = board.node.sensor("force", "force", decimals=1, valid=(-100, 100))
    loose = board.node.sensor("loose", "force")
    pair = board.node.sensor("pair", "force", channels=("y", "x"))
    heading = board.node.sensor("heading", "angle")
    door = board.node.sensor("door", "door")
    force.on_breach(print)
    limits = [
        _limit("force", low="-0.05", high="49.999999999999999999"),
        _limit("loose", high="50"),
        dict(_limit("loose", low="7", high="7"), **{"not": True}),
        _limit("pair", "x", high="0"),
        _limit("heading", low="-10", high="10", turn="360"),
        _limit("door", text="closed"),
    ]
    assert _send(board, limits) == 0
    assert _breaking(force, (0, -0.1, 49.9, 50, 500, None, 2**40)) == [-0.1, 50, 500, 2**40]
    values = (50, 50.5, 49.5, "50.000001", "5e1", "1e999999", "open", 7, "7.0", True)
    assert _breaking(loose, values) == [50.5, "50.000001", "1e999999", 7, "7.0"]
    assert _breaking(pair, ((9, 0), (0, 1), (None, 1), (1, None))) == [(0, 1), (None, 1)]
    assert _breaking(heading, (355, 10, 11, 349, -365)) == [11, 349]
    assert _breaking(door, ("closed", "open", 1)) == ["open", 1]


def check_limits_outlive_a_reset_and_a_change_of_decimals():
    board = Board()
    board.sensor.on_breach(print)
    _send(board, [_limit("force", high="50")])
    board.node.close()
    again = Board(board.folder)
    assert _breaking(again.node.sensor("force", "f", decimals=3), (50, 50.002)) == [50.002]


def check_a_damaged_record_is_none_and_a_newer_one_is_refused():
    board = Board()
    for text in ("{", '{"version": 1, "limits": [3]}', '{"version": 1, "limits": [{}]}'):
        with open(board.folder + "/grainlet.limits", "w") as file:
            file.write(text)
        assert _breaking(Board(board.folder).sensor, (99,)) == []
    with open(board.folder + "/grainlet.limits", "w") as file:
        file.write('{"version": 2}')
    try:
        board.sensor.on_breach(print)
    except ValueError as error:
        assert "newer" in str(error)
    else:
        raise AssertionError


def check_a_breach_allocates_nothing_and_needs_no_room_in_the_ring():
    board = Board(ring=60, spool_kb=0)
    breaches = [0]

    @board.sensor.on_breach
    def count():
        breaches[0] += 1

    _send(board, [_limit("n", high="99")])

    def record():
        taken = 0
        for value in range(200):
            taken += board.sensor.record_scaled(value)
        return taken

    assert without_heap(record) < 100 and breaches == [100]
