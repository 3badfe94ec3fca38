"""Writing a store's grains to a file, from one snapshot."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from ..oms.errors import GrainwireError
from ..oms.grain import Grain, parents, read_trusted
from ..store.database import DamagedError
from ..store.files import replacing
from ..store.filter import Filter
from ..store.readings.lens import Lens
from ..store.storage import Storage
from . import (
    as_csv,
    as_line_protocol,
    as_mcap,
    as_parquet,
    container,
    json_grains,
    omissions,
    states,
    vectors,
)
from .records import Blob, ManifestEntry
from .rows import Row, rows_of
from .streams import write_bundle, write_stream

# These hold the grains themselves, so they also take what is no longer in force.
GRAIN_ENDINGS = (".mg", ".mgs", ".mgb")
# These hold what `query` gives, for other tools.
_JSON_ENDINGS = (".jsonl", ".ndjson")


class _Writer(NamedTuple):
    write: Callable[[IO[bytes], Iterable[Row]], None]
    omissions: tuple[Callable[[Row], Iterable[str]], ...]


_LINES = _Writer(as_line_protocol.write, (as_line_protocol.omissions, omissions.in_floats))
_WRITERS = {
    ".csv": _Writer(as_csv.write, (as_csv.omissions,)),
    ".parquet": _Writer(as_parquet.write, (omissions.in_floats,)),
    ".lp": _LINES,
    ".line": _LINES,
    ".influx": _LINES,
    ".mcap": _Writer(as_mcap.write, (omissions.in_floats,)),
}


def export(
    storage: Storage,
    path: Path,
    wanted: Filter,
    limit: int | None,
    compress: bool,
    progress: Callable[[int], None],
    tell: Callable[[str], None] = lambda _text: None,
    with_content: bool = False,
    raw: bool = False,
    ros: bool = False,
) -> int:
    """The file appears whole or not at all. Returns how many signed grains it cannot hold.

    `tell` then hears of all else that it lacks. `with_content` says that the caller sends that.
    """
    ending = path.suffix.lower()
    if ending not in (endings := (*GRAIN_ENDINGS, *_JSON_ENDINGS, *_WRITERS)):
        raise GrainwireError(f"the file's name says its format: end it in {', '.join(endings)}")
    everything = replace(wanted, superseded=True)
    left_out, omitted = 0, Counter[str]()
    if ros and ending != ".mcap":
        raise GrainwireError("--ros writes MCAP: end the file's name in .mcap")

    def noted(grain: bytes) -> bytes:
        as_rows = ending in _WRITERS
        for what in omissions.in_grain(grain, as_rows=as_rows, with_content=with_content):
            omitted[what] += 1
        return grain

    def noted_rows() -> Iterator[Row]:
        for row in rows(grains(), storage.lens(), raw=raw, omitted=omitted):
            for find in _WRITERS[ending].omissions:
                for what in find(row):
                    omitted[what] += 1
            yield row

    def grains() -> Iterator[bytes]:
        with closing(storage.queries.query(wanted)) as found:
            for one in islice(found, limit):
                progress(1)
                yield noted(one.grain)

    def blobs() -> Iterator[Blob]:
        nonlocal left_out
        groups = _all(storage, everything) if limit is None else _oldest(storage, everything, limit)
        for group in groups:
            # areev refuses a whole bundle that has one COSE envelope in it.
            kept = [blob for blob in group if ending != ".mgb" or blob.data[0] == 1]
            left_out += len(group) - len(kept)
            progress(len(kept))
            for blob in kept:
                noted(blob.data)
                yield blob

    with storage.database.snapshot(), replacing(path) as partial, partial.open("r+b") as file:
        if ros:
            from .ros.as_bag import BagWriter  # it loads numpy, which no other export needs

            BagWriter(storage, wanted, omitted, tell).write(file, noted_rows())
        elif ending in _WRITERS:
            _WRITERS[ending].write(file, noted_rows())
        elif ending in _JSON_ENDINGS:
            json_grains.write(file, grains(), storage.lens().remark)
        elif ending == ".mg":
            entries = _entries(storage, everything, limit)
            container.write(file, blobs(), entries, storage.keys.gateway, compress, path.parent)
        else:
            (write_stream if ending == ".mgs" else write_bundle)(file, blobs())
        with suppress(DamagedError):  # a count must not cost the export
            only_in_force = ending not in GRAIN_ENDINGS
            omitted.update(omissions.in_store(storage, wanted, ending, only_in_force=only_in_force))
    for what, count in (+omitted).items():
        tell(f"left out {what}: {count:,}")
    return left_out


def rows(
    grains: Iterable[bytes], lens: Lens, *, raw: bool = False, omitted: Counter[str] | None = None
) -> Iterator[Row]:
    """What every table and every writer for another tool is given: corrected, unless `raw`."""
    last_poses: dict[str, tuple[object, ...]] = {}
    for data in grains:
        grain = lens.shown(read_trusted(data), raw=raw)
        if grain is None and omitted is not None:
            omitted["readings that are discarded or out of range, which --raw keeps"] += 1
        for row in rows_of(grain) if grain else ():
            if row.observer_type == "pose" and row.type == "fact":
                # A grain of poses starts with the one that ended the grain before it.
                pose = (row.details, row.pose, row.pose_frame)
                if last_poses.get(row.observer_id) == pose:
                    continue
                last_poses[row.observer_id] = pose
            yield row


def _all(storage: Storage, wanted: Filter) -> Iterator[list[Blob]]:
    """Each grain, after the board's grain that it was upgraded from."""
    for pair in storage.readings.pairs(wanted):
        yield [Blob(data) for data in pair]
    for row in storage.queries.rows(wanted, "arrival"):
        yield _with_source(storage, row.grain)


def _oldest(storage: Storage, wanted: Filter, limit: int) -> Iterator[list[Blob]]:
    for found in islice(storage.queries.query(wanted), limit):
        yield _with_source(storage, read_trusted(found.grain), found.boot >= 0)


def _with_source(storage: Storage, grain: Grain, is_reading: bool = False) -> list[Blob]:
    data = grain.data
    for address in parents(grain.fields)[:1]:
        if is_reading and (source := storage.queries.grain(address)):
            return [Blob(source), Blob(data)]
        if (row := storage.grains.find(address)) and row.state.is_source:
            return [Blob(row.grain.data), Blob(data)]
        return [Blob(data, supersedes=bool(row and row.state.superseded_by == grain.address))]
    return [Blob(data)]


def _entries(storage: Storage, wanted: Filter, limit: int | None) -> Iterator[ManifestEntry]:
    last: tuple[int, ...] = (2**62,) if limit is None else (-1,)
    for found in islice(storage.queries.query(wanted), limit or 0):
        last = found[:3]
    outgoing = vectors.Outgoing(storage)
    for row in storage.grains.matching(wanted, "address", None if outgoing else "changed"):
        entry = states.entry_of(row.grain.address, row.state)
        entry.state.update(outgoing.of(row))
        if entry.state and (row.grain.time_ms, -1, row.id) <= last:
            yield entry
