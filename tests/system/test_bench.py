"""The benchmarks' command, and those of its figures that do not depend on the machine."""

import os
import subprocess
import sys

from support.needs import ROOT


def bench(*arguments, **settings):
    paths = [str(ROOT / "tools"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.run(
        [sys.executable, "-m", "bench", *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | settings,
        capture_output=True,
        text=True,
    )


def test_a_backlog_is_small_and_gives_the_same_grains():
    result = bench("wire", "--size", "0.05")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "the same grains | 24, the same grains: met" in result.stdout


def test_an_absent_peer_is_skipped_with_a_remedy(tmp_path):
    result = bench("board", HOME=str(tmp_path), MICROPYPATH="")
    assert result.returncode == 0 and "skipped: `micropython -m mip install" in result.stdout


def test_a_wrong_name_or_size_is_refused():
    assert "encoding, " in (result := bench("nothing")).stdout and result.returncode == 2
    assert "--size is from" in bench("wire", "--size", "nan").stderr
