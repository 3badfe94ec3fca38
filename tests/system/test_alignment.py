"""Boards' clocks against the true one, in the simulator."""

from contextlib import closing

import pytest

from simulator.world import World, value_of


def errors_and_bounds(seed, links, drifts, seconds, polls_ms=(5, 5)):
    """Two boards record at the same moments. Each gives an error and an accuracy a reading."""
    with closing(World(seed)) as world:
        world.gateway.start()
        for (delay_ms, jitter_ms), drift in zip(links, drifts, strict=True):
            board = world.add_board()
            board.link.delay_ms, board.link.jitter_ms, board.drift = delay_ms, jitter_ms, drift
            world.pass_time(world.random.randrange(500))
            board.start()
        bounds = []
        for step in range(1, 200 * seconds):
            if step % 100 == 0:
                bounds.append(world.gateway.reception.accuracies())
            for board, poll_ms in zip(world.boards, polls_ms, strict=True):
                board.record(step % 100 == 0)
                if 5 * step % poll_ms == 0:
                    board.poll()
            world.pass_time(5)
        assert world.drain()
        found = []
        for board in world.boards:
            grains = sorted(world.stored(board), key=value_of)
            times = [grain["created_at"] for grain in grains]
            assert times == sorted(times)
            found.append(
                [
                    (time - taken.true_ms, then.get(board.device.id, (None, None)))
                    for time, taken, then in zip(times, board.taken, bounds, strict=True)
                ]
            )
        return found


def disagreement(first, second):
    """The worst, once five seconds have passed."""
    return max(abs(one[0] - other[0]) for one, other in zip(first[10:], second[10:], strict=True))


def keeps_its_bound(readings):
    return all(abs(error) <= bound for error, (bound, _) in readings[10:])


def test_boards_agree_on_quiet_links_of_different_lengths():
    near, far = errors_and_bounds(0, ((1, 0), (12, 0)), (0, 0), 15)
    assert disagreement(near, far) <= 1
    assert keeps_its_bound(near) and keeps_its_bound(far)
    assert near[-1][1][0] < 3 and 12 < far[-1][1][0] < 15


@pytest.mark.parametrize("seed", range(3))
def test_boards_agree_under_jitter_and_drift(seed):
    fast, slow = errors_and_bounds(seed, ((2, 30), (2, 30)), (1e-4, -1e-4), 90)
    assert disagreement(fast, slow) <= 5
    assert keeps_its_bound(fast) and keeps_its_bound(slow)
    assert fast[-1][1][1] == pytest.approx(100, abs=15)
    assert slow[-1][1][1] == pytest.approx(-100, abs=15)


def test_the_wait_for_a_rare_poll_is_not_taken_for_the_links_delay():
    often, seldom = errors_and_bounds(0, ((1, 0), (1, 0)), (0, 0), 20, (5, 500))
    assert disagreement(often, seldom) <= 1
    assert keeps_its_bound(seldom)


def test_an_error_at_first_contact_is_put_right():
    with closing(World(0)) as world:
        world.gateway.start()
        board = world.add_board()
        board.link.delay_ms = 15
        board.start()
        world.run(3000)
        board.link.delay_ms = 0
        world.run(45_000)
        board.record()
        assert world.drain()
        assert world.stored(board)[0]["created_at"] == board.taken[0].true_ms
