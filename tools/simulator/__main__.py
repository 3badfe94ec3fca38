"""Plays a range of seeds, and reports. A failure plays again the same way from its seed."""

import argparse
import logging
import sys
import traceback
from functools import partial
from multiprocessing import Pool

from .bugs import BUGS, with_bug
from .invariants import Outcome
from .scenario import play


def _play(bug: str | None, seed: int) -> tuple[int, Outcome]:
    logging.disable()
    with with_bug(bug):
        try:
            return seed, play(seed)
        except Exception:
            (crashed := Outcome()).violations.append(traceback.format_exc())
            return seed, crashed


def main() -> int:
    parser = argparse.ArgumentParser(prog="dev.py simulate", description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="how many (default: 200)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--bug", choices=BUGS, help="put this mistake into the product")
    parser.add_argument("--jobs", type=int, help="processes (default: one a core)")
    options = parser.parse_args()
    total = Outcome()
    failed = 0
    seeds = range(options.first, options.first + options.seeds)
    with Pool(options.jobs) as pool:
        for seed, outcome in pool.imap(partial(_play, options.bug), seeds):
            total.readings += outcome.readings
            total.faults += outcome.faults
            total.clocks += outcome.clocks
            total.orders += outcome.orders
            failed += bool(outcome.violations)
            for violation in outcome.violations:
                print(f"seed {seed}: {violation}", flush=True)
    for title, counts in (
        ("faults", total.faults),
        ("readings", total.readings),
        ("times", total.clocks),
        ("orders", total.orders),
    ):
        print(f"{counts.total():,} {title}")
        for name, count in counts.most_common():
            print(f"{count:14,}  {name}")
    lost, doubled = total.readings["lost"], total.readings["doubled"]
    print(f"{len(seeds):,} seeds, {failed} failed; {lost} readings lost, {doubled} doubled")
    return 1 if failed else 0


sys.exit(main())
