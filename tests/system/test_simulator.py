import subprocess
import sys

import pytest

from simulator.bugs import BUGS, with_bug
from simulator.scenario import play
from support.needs import ROOT

# Where the search starts for those that few seeds show.
CAUGHT_FROM = {"try-before-switching": 56, "count-jumps-as-age": 37}
CAUGHT_FROM |= {"ack-before-commit": 21, "expire-by-the-earliest-time": 31}


@pytest.mark.parametrize("first", range(0, 80, 20))
def test_the_invariants_hold(first):
    for seed in range(first, first + 20):
        assert play(seed).violations == [], f"dev.py simulate --first {seed} --seeds 1"


RARE = {
    "boots out of order after a restore": 5045,
    "a delayed first frame": 5196,
    "a time server that is wrong for a moment": 19255,
}


@pytest.mark.parametrize("case", RARE)
def test_rare_cases_get_true_times_and_ages(case):
    assert play(RARE[case]).violations == []


def test_a_seed_plays_the_same_way_again():
    command = [sys.executable, "-m", "simulator", "--first", "12", "--seeds", "12", "--jobs", "1"]
    first, second = (subprocess.check_output(command, cwd=ROOT / "tools") for _ in range(2))
    assert first == second and b"power cut" in first and b"orders" in first
    assert b"key rotation" in first


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    first = CAUGHT_FROM.get(bug, 0)
    with with_bug(bug):
        assert any(play(seed).violations for seed in range(first, first + 200))
