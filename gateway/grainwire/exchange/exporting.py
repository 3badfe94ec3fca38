"""Writing a store's grains to a file, from one snapshot."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

from ..oms.errors import GrainwireError
from ..oms.grain import Grain, parents, read_trusted
from ..store.files import replacing
from ..store.filter import Filter
from ..store.readings.lens import Lens
from ..store.storage import Storage
from . import as_csv, as_line_protocol, as_mcap, as_parquet, container, json_grains, states
from .records import Blob, ManifestEntry
from .rows import Row, rows_of
from .streams import write_bundle, write_stream

# These hold the grains themselves, so they also take what is no longer in force.
GRAIN_ENDINGS = (".mg", ".mgs", ".mgb")
# These hold what `query` gives, for other tools.
_JSON_ENDINGS = (".jsonl", ".ndjson")
_WRITERS: dict[str, Callable[[IO[bytes], Iterable[Row]], None]] = {
    ".csv": as_csv.write,
    ".parquet": as_parquet.write,
    ".lp": as_line_protocol.write,
    ".line": as_line_protocol.write,
    ".influx": as_line_protocol.write,
    ".mcap": as_mcap.write,
}


def export(
    storage: Storage,
    path: Path,
    wanted: Filter,
    limit: int | None,
    compress: bool,
    progress: Callable[[int], None],
    *,
    raw: bool = False,
) -> int:
    """The file appears whole or not at all. Returns how many signed grains it cannot hold."""
    ending = path.suffix.lower()
    if ending not in (endings := (*GRAIN_ENDINGS, *_JSON_ENDINGS, *_WRITERS)):
        raise GrainwireError(f"the file's name says its format: end it in {', '.join(endings)}")
    everything = replace(wanted, superseded=True)
    left_out = 0

    def grains() -> Iterator[bytes]:
        with closing(storage.queries.query(wanted)) as found:
            for one in islice(found, limit):
                progress(1)
                yield one.grain

    def blobs() -> Iterator[Blob]:
        nonlocal left_out
        groups = _all(storage, everything) if limit is None else _oldest(storage, everything, limit)
        for group in groups:
            # areev refuses a whole bundle that has one COSE envelope in it.
            kept = [blob for blob in group if ending != ".mgb" or blob.data[0] == 1]
            left_out += len(group) - len(kept)
            progress(len(kept))
            yield from kept

    with storage.database.snapshot(), replacing(path) as partial, partial.open("r+b") as file:
        if ending in _WRITERS:
            _WRITERS[ending](file, rows(grains(), storage.lens(), raw=raw))
        elif ending in _JSON_ENDINGS:
            json_grains.write(file, grains())
        elif ending == ".mg":
            entries = _entries(storage, everything, limit)
            container.write(file, blobs(), entries, storage.keys.gateway, compress, path.parent)
        else:
            (write_stream if ending == ".mgs" else write_bundle)(file, blobs())
    return left_out


def rows(grains: Iterable[bytes], lens: Lens, *, raw: bool = False) -> Iterator[Row]:
    """What every table and every writer for another tool is given: corrected, unless `raw`."""
    last_poses: dict[str, tuple[object, ...]] = {}
    for grain in filter(None, (lens.shown(read_trusted(data), raw=raw) for data in grains)):
        for row in rows_of(grain):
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
    for row in storage.grains.matching(wanted, "address", "changed"):
        entry = states.entry_of(row.grain.address, row.state)
        if entry.state and (row.grain.time_ms, -1, row.id) <= last:
            yield entry
