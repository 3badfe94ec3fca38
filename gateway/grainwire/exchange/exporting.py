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
from ..store.folder import DataFolder
from . import (
    as_arrow,
    as_csv,
    as_json_lines,
    as_line_protocol,
    as_mcap,
    bundle,
    container,
    states,
    stream,
)
from .records import Blob, Entry

# These hold the grains themselves, so they also take what is no longer in force.
GRAIN_ENDINGS = (".mg", ".mgs", ".mgb")
# These hold what `query` gives, for other tools.
_WRITERS: dict[str, Callable[[IO[bytes], Iterable[bytes]], None]] = {
    ".csv": as_csv.write,
    ".jsonl": as_json_lines.write,
    ".ndjson": as_json_lines.write,
    ".parquet": as_arrow.write,
    ".lp": as_line_protocol.write,
    ".line": as_line_protocol.write,
    ".influx": as_line_protocol.write,
    ".mcap": as_mcap.write,
}


def export(
    folder: DataFolder,
    path: Path,
    wanted: Filter,
    limit: int | None,
    compress: bool,
    progress: Callable[[int], None],
) -> int:
    """The file appears whole or not at all. Returns how many signed grains it cannot hold."""
    ending = path.suffix.lower()
    if ending not in (endings := (*GRAIN_ENDINGS, *_WRITERS)):
        raise GrainwireError(f"the file's name says its format: end it in {', '.join(endings)}")
    everything = replace(wanted, superseded=True)
    left_out = 0

    def grains() -> Iterator[bytes]:
        with closing(folder.finding.query(wanted)) as found:
            for one in islice(found, limit):
                progress(1)
                yield one.grain

    def blobs() -> Iterator[Blob]:
        nonlocal left_out
        groups = _all(folder, everything) if limit is None else _oldest(folder, everything, limit)
        for group in groups:
            # areev refuses a whole bundle that has one COSE envelope in it.
            kept = [blob for blob in group if ending != ".mgb" or blob.data[0] == 1]
            left_out += len(group) - len(kept)
            progress(len(kept))
            yield from kept

    with folder.database.snapshot(), replacing(path) as partial, partial.open("r+b") as file:
        if ending in _WRITERS:
            _WRITERS[ending](file, grains())
        elif ending == ".mg":
            entries = _entries(folder, everything, limit)
            container.write(file, blobs(), entries, folder.keys.gateway, compress, path.parent)
        else:
            (stream if ending == ".mgs" else bundle).write(file, blobs())
    return left_out


def _all(folder: DataFolder, wanted: Filter) -> Iterator[list[Blob]]:
    """Each grain, after the board's grain that it was upgraded from."""
    for pair in folder.lookup.pairs(wanted):
        yield [Blob(data) for data in pair]
    for row in folder.finding.rows(wanted, "id"):
        yield _with_source(folder, row.grain)


def _oldest(folder: DataFolder, wanted: Filter, limit: int) -> Iterator[list[Blob]]:
    for found in islice(folder.finding.query(wanted), limit):
        yield _with_source(folder, read_trusted(found.grain), found.boot >= 0)


def _with_source(folder: DataFolder, grain: Grain, is_reading: bool = False) -> list[Blob]:
    data = grain.data
    for address in parents(grain.fields)[:1]:
        if is_reading and (source := folder.finding.grain(address)):
            return [Blob(source), Blob(data)]
        if (row := folder.grains.find(address)) and row.state.is_source:
            return [Blob(row.grain.data), Blob(data)]
        return [Blob(data, supersedes=bool(row and row.state.superseded_by == grain.address))]
    return [Blob(data)]


def _entries(folder: DataFolder, wanted: Filter, limit: int | None) -> Iterator[Entry]:
    last: tuple[int, ...] = (2**62,) if limit is None else (-1,)
    for found in islice(folder.finding.query(wanted), limit or 0):
        last = found[:3]
    for row in folder.finding.rows(wanted, "address", "state IS NOT NULL"):
        entry = states.entry_of(row.grain.address, row.state)
        if entry.state and (row.grain.time_ms, -1, row.id) <= last:
            yield entry
