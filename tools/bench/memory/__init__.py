"""The memory beside the real eMEM, and alone as it grows.

The two take turns of 1,000 adds. Each of our turns ends with `save`, so its time includes making,
indexing and embedding the grains, and closing counts for both. A text is a pair of sentences from
two pools, and its vector is the normalised sum of theirs. Opening is timed in a new process, and
RAM is that process's growth after every kind of query. A LoCoMo turn is added as `Speaker: text`,
and a hit is any evidence turn among ten results.
"""

import argparse
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from bench import Figure, report
from grainwire import GrainwireError
from grainwire.cli.parser import count
from grainwire.embeddings import MiniLMProvider
from harness import locomo

from . import evidence
from .answers import latencies, recalls
from .cold import cold
from .contender import Contender, fill
from .warehouse import MOST, Patrols, PooledEmbedder

_PACKAGES = ("grainwire", "emem")
_QUERY_TARGETS = {"spatial": 3, "layered temporal": 3, "semantic": 3}
_RECALL = 0.99
_LIVE_ADDS = 2000


def _faster(what: str, ours: float, theirs: float, target: int = 0) -> Figure:
    value = f"{ours * 1000:,.2f} ms, eMEM {theirs * 1000:,.2f} ms: {theirs / ours:,.1f} times"
    return Figure(what, value, f"{target} times" if target else "", theirs / ours >= target)


def _beside_emem(folder: Path, size: int, batch: int | None) -> Iterator[Figure]:
    embedder, patrols = PooledEmbedder(folder), Patrols(size)
    both = [Contender(package, folder, embedder, batch) for package in _PACKAGES]
    kept = " (from an earlier run in part)" if any(c.filled["size"] for c in both) else ""
    _fill(both, patrols)
    ours, theirs = (contender.filled for contender in both)
    yield _faster(f"An add, of {size:,}{kept}", ours["seconds"] / size, theirs["seconds"] / size, 6)
    yield _faster("The same in CPU time", ours["cpu"] / size, theirs["cpu"] / size)
    our, their = (cold(contender, size) for contender in both)
    yield _faster("Opening", our.opening, their.opening, 10)
    yield _faster("Opening and a first search", our.first_search, their.first_search)
    with both[0].open(patrols) as memory, both[1].open(patrols) as peer:
        for kind, (mine, other) in latencies([memory, peer], patrols).items():
            yield _faster(f"A query, {kind}", mine, other, _QUERY_TARGETS.get(kind, 0))
        others = recalls(peer, theirs["episodes"], patrols, embedder)
        for name, share in recalls(memory, ours["episodes"], patrols, embedder).items():
            value = f"{share:.3f}, eMEM {others[name]:.3f}"
            yield Figure(f"Recall@10, {name}", value, str(_RECALL), share >= _RECALL)
    yield Figure("RAM", f"{our.resident / 1e6:,.0f} MB, eMEM {their.resident / 1e6:,.0f} MB")
    yield Figure(
        "Disk", "{:,.0f} MB, eMEM {:,.0f} MB".format(*(c.disk_bytes() / 1e6 for c in both))
    )


def _with_live_embedder(folder: Path, size: int) -> Figure:
    model = MiniLMProvider()
    both = [Contender(package, folder / "live", model) for package in _PACKAGES]
    fill(both, Patrols(size))
    ours, theirs = (contender.filled["seconds"] / size for contender in both)
    return _faster(f"An add, of the first {size:,}, with MiniLM run on each", ours, theirs)


def _fill(contenders: list[Contender], patrols: Patrols) -> None:
    for contender in contenders:
        if contender.filled["size"] > patrols.size:
            raise GrainwireError(f"{contender.folder} already holds more; remove it")
    fill(contenders, patrols)


def _alone(folder: Path, size: int, batch: int | None) -> tuple[dict[str, float], float]:
    """Its costs at this size, and its lowest recall."""
    embedder, patrols = PooledEmbedder(folder), Patrols(size)
    contender = Contender("grainwire", folder, embedder, batch)
    _fill([contender], patrols)
    opened = cold(contender, size)
    with contender.open(patrols) as memory:
        queries = latencies([memory], patrols)
        recall = min(recalls(memory, contender.filled["episodes"], patrols, embedder).values())
    costs = {
        "An add, ms": contender.filled["seconds"] / size * 1000,
        "Opening, ms": opened.opening * 1000,
        "Opening and a first search, ms": opened.first_search * 1000,
        **{f"A query, {kind}, ms": seconds * 1000 for kind, (seconds,) in queries.items()},
        "RAM, MB": opened.resident / 1e6,
        "Disk, MB": contender.disk_bytes() / 1e6,
    }
    return costs, recall


def _growth(folder: Path, small: int, large: int, batch: int | None) -> Iterator[Figure]:
    """No cost may grow faster than the data, with a fifth for noise; an add's may only double."""
    for name in ("small", "large"):
        (folder / name).mkdir(exist_ok=True)
    before, _ = _alone(folder / "small", small, batch)
    after, recall = _alone(folder / "large", large, batch)
    for what, cost in after.items():
        growth = cost / before[what]
        most = 2 if what.startswith("An add") else 1.2 * large / small
        value = f"{before[what]:,.2f} at {small:,}, {cost:,.2f} at {large:,}: {growth:.1f} times"
        yield Figure(what, value, f"at most {most:g} times", growth <= most)
    yield Figure(f"Lowest recall@10 at {large:,}", f"{recall:.3f}", str(_RECALL), recall >= _RECALL)


def _size(text: str) -> int:
    if not (text.isdecimal() and 100 <= int(text) <= MOST):
        raise argparse.ArgumentTypeError(f"a size is from 100 to {MOST}")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--size", type=_size, default=100_000, help="observations (default: 100000)")
    add("--batch", metavar="N", type=count, help="adds a commit, for both (default: their own 5)")
    add("--keep", metavar="DIR", type=Path, help="keep vectors and memories here, and reuse them")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--grow", metavar="SIZE", type=_size, help="instead, ours alone at --size and at this")
    instead("--locomo", metavar="DIR", type=Path, help="instead, hit@10 on your copy of LoCoMo")
    options = parser.parse_args()
    if not options.grow and not find_spec("emem"):
        parser.error('the comparison needs eMEM: pip install ".[bench,embeddings]"')

    def measure(scratch: Path) -> Iterator[Figure]:
        folder = options.keep or scratch
        folder.mkdir(parents=True, exist_ok=True)
        if options.locomo:
            yield from evidence.figures(locomo.read(options.locomo), folder)
        elif options.grow:
            yield from _growth(folder, options.size, options.grow, options.batch)
        else:
            yield from _beside_emem(folder, options.size, options.batch)
            yield _with_live_embedder(scratch, min(options.size, _LIVE_ADDS))

    try:
        return report(measure)
    except GrainwireError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
