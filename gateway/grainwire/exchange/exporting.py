"""Writing a store's grains to a file, from one snapshot."""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..oms.errors import GrainwireError
from ..oms.grain import Grain, parents, read_trusted
from ..store.files import sync_folder
from ..store.filter import Filter
from ..store.folder import DataFolder
from . import bundle, container, states, stream
from .records import Blob, Entry

ENDINGS = (".mg", ".mgs", ".mgb")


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
    if ending not in ENDINGS:
        raise GrainwireError(f"the file's name says its format: end it in {', '.join(ENDINGS)}")
    if not path.parent.is_dir():
        raise GrainwireError(f"there is no folder {path.parent}")
    wanted = replace(wanted, superseded=True)

    left_out = 0

    def blobs() -> Iterator[Blob]:
        nonlocal left_out
        for group in _all(folder, wanted) if limit is None else _oldest(folder, wanted, limit):
            # areev refuses a whole bundle that has one COSE envelope in it.
            kept = [blob for blob in group if ending != ".mgb" or blob.data[0] == 1]
            left_out += len(group) - len(kept)
            progress(len(kept))
            yield from kept

    with (
        folder.database.snapshot(),
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as scratch,
    ):
        partial = Path(scratch, "file")
        partial.touch(0o600)
        with partial.open("r+b") as file:
            if ending == ".mg":
                entries = _entries(folder, wanted, limit)
                container.write(file, blobs(), entries, folder.keys.gateway, compress, path.parent)
            else:
                (stream if ending == ".mgs" else bundle).write(file, blobs())
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    sync_folder(path.absolute().parent)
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
