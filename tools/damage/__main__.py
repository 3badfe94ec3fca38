"""Damages each page of a lived-in store in turn, flips bits, cuts it short and drops its log."""

import argparse
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from multiprocessing import get_context
from pathlib import Path

from .original import PAGE, Original
from .trial import KINDS, Harm, Result, Trial, harms

parser = argparse.ArgumentParser(prog="dev.py damage", description=__doc__)
parser.add_argument("--readings", type=int, default=3000, help="in the store (default: 3000)")
parser.add_argument("--flips", type=int, default=600, help="how many bits (default: 600)")
parser.add_argument("--kind", choices=KINDS, action="append", help="default: all")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()


def _play(harm: Harm) -> tuple[Harm, Result]:
    try:
        return harm, Trial(original, harm, Path(tempfile.mkdtemp(dir=scratch))).play()
    except RuntimeError:
        return harm, Result(violations=[traceback.format_exc()])


with tempfile.TemporaryDirectory() as scratch:
    original = Original(Path(scratch), options.readings, options.seed)
    print(f"{len(original.lines):,} grains in {len(original.bytes) // PAGE} pages", flush=True)
    chosen = [
        h for h in harms(original, options.flips, options.seed) if h.kind in (options.kind or KINDS)
    ]
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    failed = 0
    with get_context("fork").Pool() as pool:
        for harm, result in pool.imap(_play, chosen):
            totals[harm.kind] += result.counts
            failed += bool(result.violations)
            for violation in result.violations:
                print(violation, flush=True)
for kind, counts in totals.items():
    print(kind)
    for name, count in sorted(counts.items()):
        print(f"{count:10,}  {name}")
print(f"{len(chosen):,} cases, {failed} failed")
sys.exit(1 if failed else 0)
