"""A sample of `tools/dev.py cuts`."""

import pytest

from pico import cuts
from support.needs import program

pytestmark = pytest.mark.timeout(400)


def test_a_cut_while_spooling_loses_nothing_that_was_spooled(tmp_path):
    program("pico")
    job = cuts.spooling(tmp_path)
    assert len(job.operations) > 50
    for number in job.sample(6):
        cuts.check_spool(job, number)


def test_a_cut_in_an_upgrade_leaves_a_board_that_delivers(tmp_path):
    program("pico")
    job = cuts.upgrading(tmp_path)
    # Copying takes most of the operations. Those of the switch and what follows it are the last.
    for number in range(len(job.operations) - 1, len(job.operations) - 80, -16):
        cuts.check_upgrade(job, number, again=False)
    for number in (*job.sample(1), len(job.operations) - 30):
        cuts.check_upgrade(job, number)


def test_a_cut_in_an_update_leaves_a_board_that_delivers_and_takes_the_next(tmp_path):
    program("pico")
    job = cuts.updating(tmp_path)
    cuts.check_update(job, *job.sample(1))
