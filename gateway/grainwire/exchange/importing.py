"""Reading a file into a store. All of it is checked first, so a damaged one imports nothing."""

import gc
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from ..oms.did import Documents
from ..oms.errors import GrainError, GrainwireError
from ..oms.grain import ENVELOPE_STARTS, GRAIN_STARTS, Grain, parents, read, read_trusted
from ..store.grains import State
from ..store.sqlite.folder import DataFolder
from ..store.sqlite.journal import JOURNAL_READINGS
from ..store.sqlite.sorter import Sorter
from ..store.storage import Storage
from ..times import now_ms
from . import container, json_grains, states, vectors
from .choices import Choices, Notes
from .copies import Copies
from .exported import Run, in_parts, runs_among
from .from_line_protocol import is_line_protocol
from .records import MAX_GRAIN, Blob, Deletion, ManifestEntry, Record, checked_size
from .staging import Change, Staging, Successor
from .streams import BUNDLE_MAGIC, read_bundle, read_stream
from .text import Text, encoding_of
from .turns import READINGS_A_COMMIT, Turns

_BINARY = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Comments and a code fence may come first. A list holds maps, where a title may be in brackets.
_JSON = re.compile(
    r"(?:\s|//.*\n|#.*\n|```.*\n|/\*(?:[^*]|\*(?!/))*\*/)*(?:\{|\[\s*(?:[{\[\]\"/]|\Z))"
)
BAG_ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
BAG_METADATA = "metadata.yaml"
_OTHERS = {
    b"PK\x03\x04": "a spreadsheet or a zip archive: save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip: unpack it first",
    b"\x89MCAP": "MCAP: a ROS 2 bag is imported from a file whose name ends in .mcap",
    b"#ROSBAG": "a ROS 1 bag: `rosbags-convert` makes a ROS 2 bag of it",
    b"SQLite format": "a database: `grainwire restore` takes a backup, and a bag ends in .db3",
}
_RECORDS_A_COMMIT = 2000
_PARTS_WITH_NO_GATEWAY = 4  # in one commit, which rewrites most of the index of addresses
_A_RUN = 32  # readings take as long to file as a run does by itself
_OBJECTS_UNCOLLECTED = 200_000  # more than a part of a file has
_NO_CHOICES = Choices()
_Item = TypeVar("_Item")


class Kind(Enum):
    CONTAINER = auto()
    BUNDLE = auto()
    STREAM = auto()
    GRAIN = auto()
    ENVELOPE = auto()
    JSON = auto()
    TABLE = auto()
    LINE_PROTOCOL = auto()
    PARQUET = auto()


TABLES = (Kind.TABLE, Kind.LINE_PROTOCOL, Kind.PARQUET)  # which hold readings, and no grains


def is_bag(path: Path) -> bool:
    """A ROS 2 bag may be a folder, so it alone is told by its name."""
    return path.is_dir() or path.name == BAG_METADATA or path.name.lower().endswith(BAG_ENDINGS)


def kind_of(file: IO[bytes]) -> Kind:
    file.seek(0)
    start = file.read(16384)
    file.seek(0)
    for magic, what in _OTHERS.items():
        if start.startswith(magic):
            raise GrainwireError(f"this is {what}")
    if start.startswith(b"PAR1\x15"):  # and then the start of a structure in Thrift
        return Kind.PARQUET
    # Text in UTF-16 has such bytes too, but no such characters.
    text = start.decode(encoding_of(start), "replace").replace("\r", "\n").lstrip("\ufeff")
    if start == BUNDLE_MAGIC or _BINARY.search(text[:64].split("\n")[0]):
        if kind := _binary_kind(start):
            return kind
        if _BINARY.search(text.replace("\0", "")):
            raise GrainwireError("this is no .mg file, stream, areev bundle, grain, JSON or CSV")
    if not text.strip():
        raise GrainwireError("the file is empty")
    if _JSON.match(text):
        return Kind.JSON
    return Kind.LINE_PROTOCOL if is_line_protocol(text) else Kind.TABLE


def _binary_kind(start: bytes) -> Kind | None:
    if start[:3] == BUNDLE_MAGIC[:3]:
        return Kind.BUNDLE
    if start[:2] == container.MAGIC:
        return Kind.CONTAINER
    if start[:1] == b"\0":
        return Kind.STREAM
    if start[:1] in ENVELOPE_STARTS:
        return Kind.ENVELOPE
    return Kind.GRAIN if start[:1] in GRAIN_STARTS else None


_READERS: dict[Kind, Callable[[IO[bytes]], Iterator[Record]]] = {
    Kind.CONTAINER: container.read,
    Kind.BUNDLE: read_bundle,
    Kind.STREAM: read_stream,
}


class Checked(NamedTuple):
    grains: int
    signer: str | None  # of the export, or of a file's one grain
    deviating: int


@dataclass
class Outcome:
    added: int = 0
    known: int = 0
    refused: int = 0


def records(
    file: IO[bytes], choices: Choices = _NO_CHOICES, notes: Notes | None = None
) -> Iterator[Record]:
    kind = kind_of(file)
    if kind in _READERS:
        return _READERS[kind](file)
    if kind is Kind.JSON:
        text = Text(file, choices.encoding)
        return json_grains.read(text, choices, notes or Notes(choices.skip_bad))
    if kind in TABLES:
        raise GrainwireError("this is no .mg file, stream, areev bundle, grain or JSON")
    checked_size(file.seek(0, 2), "the grain")
    file.seek(0)
    return iter([Blob(file.read(MAX_GRAIN), "the grain")])


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A part's objects are freed without Python's collector, which takes a tenth of the time."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_UNCOLLECTED:  # it is off, or another import will put it back
        yield
        return
    gc.set_threshold(_OBJECTS_UNCOLLECTED)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def check(
    file: IO[bytes],
    documents: Documents,
    progress: Callable[[int], None],
    choices: Choices = _NO_CHOICES,
    notes: Notes | None = None,
    staging: Staging | None = None,
) -> Checked:
    """What it has passed goes to the `staging`, from which an `Importer` can store it."""
    kind = kind_of(file)
    signer = container.check(file, documents) if kind is Kind.CONTAINER else None
    count = deviating = 0
    for part in in_parts(records(file, choices, notes)):
        runs, others = runs_among(part)
        for few in _parts(others, _RECORDS_A_COMMIT):
            changes = [_checked(record, documents) for record in few]
            for grain in filter(None, map(_grain_in, changes)):
                signer = grain.signer if kind is Kind.ENVELOPE else signer
                deviating += grain.deviation is not None
            if staging:
                staging.add_changes(changes)
        if staging:
            staging.add_runs(runs)
        progress(size := sum(isinstance(record, Blob) for record in part))
        count += size
    return Checked(count, signer, deviating)


class Importer:
    """Stores a file in small commits, so that a gateway can run on."""

    def __init__(
        self, storage: Storage, progress: Callable[[int], None], tell: Callable[[str], None]
    ) -> None:
        self.outcome = Outcome()
        self._storage = storage
        self._progress = progress
        self._vectors = vectors.Incoming(storage, tell)
        self._tell = tell
        self._turns = Turns(storage)

    def run(self, file: IO[bytes]) -> None:
        """For a mission's evidence, whose few readings stay whole grains and bring no device."""
        with closing(Staging()) as staging:
            check(file, self._storage.settings.documents(), lambda _count: None, staging=staging)
            self.store(staging, in_segments=False)

    @_collecting_seldom()
    def store(self, staging: Staging, *, in_segments: bool = True) -> None:
        """Readings come first, since other records may name them. A hub has them as whole ones."""
        runs = staging.runs()
        if in_segments and isinstance(self._storage, DataFolder):
            runs = self._into_segments(self._storage, runs)
        whole: Iterator[Change] = (read_trusted(data) for run in runs for data in run.grains())
        parts = chain(_parts(whole, _RECORDS_A_COMMIT), staging.changes())
        with closing(Sorter()) as later:
            for few in _parts(parts, 1 if self._turns.is_shared else _PARTS_WITH_NO_GATEWAY):
                with self._turns.take():
                    self._take_all(chain.from_iterable(few), later)
                few.clear()  # before the next are loaded
            for texts in _parts(later.texts(), _RECORDS_A_COMMIT):
                with self._turns.take():
                    for text in texts:
                        self._apply(text)

    def _into_segments(self, folder: DataFolder, runs: Iterator[Run]) -> Iterator[Run]:
        """Yields the readings that cannot go there."""
        copies, before = Copies(folder), self.outcome.added
        for part in _parts(runs, READINGS_A_COMMIT, lambda run: len(run.segment) + _A_RUN):
            with self._turns.take():
                filed, left = zip(*map(copies.file, part), strict=True)
            added, whole, size = (sum(r.grain_count for r in rs) for rs in (filed, left, part))
            self.outcome.added += added
            self.outcome.known += size - added - whole
            self._progress(size - whole)
            if added and folder.segments.journal_size() >= JOURNAL_READINGS:
                self._seal(folder)
            yield from left
        if self.outcome.added > before:
            self._seal(folder)

    def _seal(self, folder: DataFolder) -> None:
        with self._turns.take():
            folder.segments.compact()

    def _take_all(self, changes: Iterable[Change], later: Sorter) -> None:
        """In their order. A gateway stores each stretch of ordinary grains at once."""
        folder = self._storage
        if not isinstance(folder, DataFolder):
            for change in changes:
                self._take(change, later)
            return
        preset, sensors = folder.settings.preset(), folder.imports.sensors_in_segments()
        stretch: list[Grain] = []
        for change in changes:
            if isinstance(change, Grain) and folder.writing.is_ordinary(change, preset):
                stretch.append(change)
                continue
            self._add_ordinary(folder, stretch, sensors)
            stretch = []
            self._take(change, later)
        self._add_ordinary(folder, stretch, sensors)

    def _add_ordinary(self, folder: DataFolder, grains: list[Grain], sensors: set[str]) -> None:
        if not grains:
            return
        digests = [bytes.fromhex(grain.address) for grain in grains]
        rows, new = folder.grains.among(digests), dict[bytes, Grain]()
        for digest, grain in zip(digests, grains, strict=True):
            may_be_held = digest in rows or grain.fields.get("observer_id") in sensors
            if not (may_be_held and folder.writing.holds(grain)):
                new.setdefault(digest, grain)
        for digest in rows & new.keys():
            folder.grains.remove_unreadable(digest)
        if new:
            folder.imports.expect(len(new))
            folder.grains.insert_many(list(new.values()), None, now_ms())
        self.outcome.added += len(new)
        self.outcome.known += len(grains) - len(new)
        self._progress(len(grains))

    def _take(self, change: Change, later: Sorter) -> None:
        if isinstance(change, ManifestEntry):
            # States are replayed in the order in which they came about: a policy follows its chain.
            state = states.state_of(change)
            self._vectors.take(change)
            row = self._storage.grains.find(change.address)
            moment = 0 if state.hold_lifted else state.system_valid_to or 0
            later.add(moment, row.id if row else 0, json.dumps([change.address, state]))
        elif isinstance(change, Deletion):
            self._delete(change.address)
        elif isinstance(change, Successor):
            self._add(change.grain, supersedes=True)
        else:
            self._add(change, supersedes=False)

    def _apply(self, text: str) -> None:
        address, values = json.loads(text)
        with self._or_refused():
            states.apply(self._storage, address, State(*values))

    def _add(self, grain: Grain, supersedes: bool) -> None:
        storage = self._storage
        self._progress(1)
        if grain.deviation:
            self._tell(f"{grain.address} deviates from OMS, and is kept as is: {grain.deviation}")
        with self._or_refused():
            known = storage.writing.holds(grain)
            olds = [a for a in parents(grain.fields)[:1] if supersedes and storage.queries.grain(a)]
            if olds:
                storage.writing.supersede(olds[0], grain, None, grain.created_ms)
            elif known:  # it may have come without its board's grain, as in JSON
                storage.writing.hide_source(grain)
            else:
                storage.writing.add_new(grain)
            self.outcome.known += known
            self.outcome.added += not known

    def _delete(self, address: str) -> None:
        if self._storage.queries.grain(address):
            with self._or_refused():
                self._storage.writing.delete(address, None)

    @contextmanager
    def _or_refused(self) -> Iterator[None]:
        try:
            with self._storage.database.savepoint():
                yield
        except GrainError as error:
            self._storage.writing.record_refusal(error)
            self.outcome.refused += 1
            self._tell(f"refused: {error}")


def _parts(
    items: Iterable[_Item], most: int, weight: Callable[[_Item], int] = lambda _item: 1
) -> Iterator[list[_Item]]:
    part, total = [], 0
    for item in items:
        part.append(item)
        if (total := total + weight(item)) >= most:
            yield part
            part, total = [], 0
    if part:
        yield part


def _checked(record: Record, documents: Documents) -> Change:
    if isinstance(record, Blob):
        grain = _grain(record, documents)
        return Successor(grain) if record.supersedes else grain
    if isinstance(record, ManifestEntry):
        states.state_of(record)
    return record


def _grain_in(change: Change) -> Grain | None:
    change = change.grain if isinstance(change, Successor) else change
    return change if isinstance(change, Grain) else None


def _grain(blob: Blob, documents: Documents) -> Grain:
    try:
        grain = blob.checked or read(blob.data, documents=documents, loose=True)
    except GrainError as error:
        reason = str(error).removeprefix(f"{error.code}: ")
        raise GrainError(error.code, f"{blob.where}: {reason}") from None
    if blob.address not in (None, grain.address):
        raise GrainError("ERR_INTEGRITY", f"{blob.where} does not have the address that it claims")
    return grain
