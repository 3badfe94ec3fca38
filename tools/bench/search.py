"""The first searches of a new process in a large memory, with its index kept and without."""

import argparse
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from . import Figure, report
from .memory.answers import recalls
from .memory.cold import searches
from .memory.contender import Contender, fill
from .memory.warehouse import MOST, Patrols, PooledEmbedder

_FIRST_S, _THEN_S, _RECALL = 1, 0.02, 0.99
_BATCH = 1000


def _first(seconds: list[float], before: list[float]) -> str:
    return f"{seconds[0]:.2f} s: {before[0] / seconds[0]:.0f} times as fast"


def _then(seconds: list[float]) -> str:
    every, early = (1000 * median(part) for part in (seconds[1:], seconds[1:11]))
    return f"{every:.1f} ms; {early:.1f} over the first ten, {1000 * max(seconds[1:]):.0f} at most"


def _written(files: Path) -> dict[str, int]:
    return {path.name: path.stat().st_mtime_ns for path in files.glob("*")}


def measure(options: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    folder, size = options.keep or scratch, options.size
    folder.mkdir(parents=True, exist_ok=True)
    embedder, patrols = PooledEmbedder(folder), Patrols(size)
    contender = Contender("grainwire", folder, embedder, _BATCH)
    if contender.filled["size"] > size:
        raise SystemExit(f"{contender.folder} already holds more; remove it")
    fill([contender], patrols)
    files = contender.folder / "memory.db-search"
    shutil.rmtree(files, ignore_errors=True)
    before = searches(contender, size)
    yield Figure(f"Opening and a first search of {size:,}, nothing kept", f"{before[0]:.2f} s")
    yield Figure("The next searches, which build the index", _then(before))
    written, kept = _written(files), searches(contender, size)
    first = _first(kept, before)
    yield Figure("The same in a later process", first, f"{_FIRST_S} s", kept[0] <= _FIRST_S)
    yield Figure(
        "Its next searches", _then(kept), f"{1000 * _THEN_S:.0f} ms", median(kept[1:]) <= _THEN_S
    )
    plain = searches(contender, size, has_faiss=False)
    yield Figure("The first without Faiss", _first(plain, before))
    yield Figure("The next without Faiss", _then(plain))
    with contender.open(patrols) as memory:
        for name, share in recalls(memory, contender.filled["episodes"], patrols, embedder).items():
            yield Figure(f"Recall@10, {name}", f"{share:.3f}", str(_RECALL), share >= _RECALL)
    held = sum(path.stat().st_size for path in files.glob("*"))
    yield Figure("The kept index", f"{held / 1e6:,.0f} MB of {contender.disk_bytes() / 1e6:,.0f}")
    again = len(_written(files).items() - written.items())
    yield Figure("Files that the later processes wrote", str(again), "none", not again)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench search", description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000, help="observations")
    parser.add_argument(
        "--keep", metavar="DIR", type=Path, help="keep the memory here, and reuse it"
    )
    options = parser.parse_args()
    if not 100 <= options.size <= MOST:
        parser.error(f"--size is from 100 to {MOST}")
    return report(partial(measure, options))
