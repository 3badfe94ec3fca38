"""Reading a file into a store. All of it is checked first, so a damaged one imports nothing."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..oms.did import Documents
from ..oms.errors import GrainError, GrainwireError
from ..oms.grain import ENVELOPE_STARTS, GRAIN_STARTS, Grain, parents, read
from ..store.grains import State
from ..store.sqlite.sorter import Sorter
from ..store.storage import Storage
from . import container, json_grains, states, vectors
from .choices import Choices, Notes
from .from_line_protocol import is_line_protocol
from .records import MAX_GRAIN, Blob, Deletion, ManifestEntry, Record, checked_size
from .streams import BUNDLE_MAGIC, read_bundle, read_stream
from .text import Text, encoding_of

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
_RECORDS_A_COMMIT = 1000
_PAUSE_S = 0.03  # for another writer to take its turn
_NO_CHOICES = Choices()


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


def check(
    file: IO[bytes],
    documents: Documents,
    progress: Callable[[int], None],
    choices: Choices = _NO_CHOICES,
    notes: Notes | None = None,
) -> Checked:
    kind = kind_of(file)
    signer = container.check(file, documents) if kind is Kind.CONTAINER else None
    count = deviating = 0
    for record in records(file, choices, notes):
        if isinstance(record, ManifestEntry):
            states.state_of(record)
        elif isinstance(record, Blob):
            grain = _grain(record, documents)
            signer = grain.signer if kind is Kind.ENVELOPE else signer
            count += 1
            deviating += grain.deviation is not None
            progress(1)
    return Checked(count, signer, deviating)


class Importer:
    """Stores a file that `check` has passed, in small commits, so that a gateway can run on."""

    def __init__(
        self, storage: Storage, progress: Callable[[int], None], tell: Callable[[str], None]
    ) -> None:
        self.outcome = Outcome()
        self._storage = storage
        self._progress = progress
        self._vectors = vectors.Incoming(storage, tell)
        self._tell = tell
        self._documents = storage.settings.documents()

    def run(self, file: IO[bytes], choices: Choices = _NO_CHOICES) -> None:
        with closing(Sorter()) as later:
            self._in_commits(records(file, choices), lambda record: self._take(record, later))
            self._in_commits(later.texts(), self._apply)

    def _in_commits(self, items: Iterator[Any], store: Callable[[Any], None]) -> None:
        for first in items:
            with self._storage.writing.transaction():
                for item in chain([first], islice(items, _RECORDS_A_COMMIT - 1)):
                    store(item)
            time.sleep(_PAUSE_S)

    def _take(self, record: Record, later: Sorter) -> None:
        if isinstance(record, ManifestEntry):
            # States are replayed in the order in which they came about: a policy follows its chain.
            state = states.state_of(record)
            self._vectors.take(record)
            row = self._storage.grains.find(record.address)
            moment = 0 if state.hold_lifted else state.system_valid_to or 0
            later.add(moment, row.id if row else 0, json.dumps([record.address, state]))
        elif isinstance(record, Deletion):
            self._delete(record.address)
        else:
            self._add(record)

    def _apply(self, text: str) -> None:
        address, values = json.loads(text)
        with self._or_refused():
            states.apply(self._storage, address, State(*values))

    def _add(self, blob: Blob) -> None:
        storage, grain = self._storage, _grain(blob, self._documents)
        self._progress(1)
        if grain.deviation:
            self._tell(f"{grain.address} deviates from OMS, and is kept as is: {grain.deviation}")
        with self._or_refused():
            known = storage.writing.holds(grain)
            olds = [
                a for a in parents(grain.fields)[:1] if blob.supersedes and storage.queries.grain(a)
            ]
            if olds:
                storage.writing.supersede(olds[0], grain, None, grain.created_ms)
            elif not known:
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


def _grain(blob: Blob, documents: Documents) -> Grain:
    try:
        grain = read(blob.data, documents=documents, loose=True)
    except GrainError as error:
        reason = str(error).removeprefix(f"{error.code}: ")
        raise GrainError(error.code, f"{blob.where}: {reason}") from None
    if blob.address not in (None, grain.address):
        raise GrainError("ERR_INTEGRITY", f"{blob.where} does not have the address that it claims")
    return grain
