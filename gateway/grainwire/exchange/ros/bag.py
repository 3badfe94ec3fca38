"""The messages in a bag's files, in the order in which they were written.

It reads no index and trusts no metadata, which a recorder writes last, so a bag whose recorder
died is read as far as it goes. The readers of `rosbags` refuse such a bag.
"""

import re
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import zstandard

from ...oms.errors import GrainwireError
from ..choices import Notes
from ..importing import BAG_ENDINGS, BAG_METADATA
from ..rows import library
from .quantities import ORIGIN_KEY

_MCAP, _SQLITE, _ZSTD = b"\x89MCAP0\r\n", b"SQLite format 3\0", b"\x28\xb5\x2f\xfd"
_MAX_RECORD = 1 << 29  # of a message or a chunk, since each is read whole


class Source(NamedTuple):
    topic: str
    type: str
    encoding: str
    origins: str = ""  # where our own export wrote it


class Message(NamedTuple):
    source: Source
    recorded_ns: int
    packed: bytes

    def data(self) -> bytes:
        """A recorder can compress each message. No plain one starts as zstd does."""
        if not self.packed.startswith(_ZSTD):
            return self.packed
        try:
            return zstandard.decompress(self.packed, _MAX_RECORD)
        except zstandard.ZstdError:
            raise ValueError("its compression is damaged") from None


class Bag:
    def __init__(self, path: Path, notes: Notes) -> None:
        self.sources: dict[Source, None] = {}  # those met so far, with or without messages
        self._notes = notes
        path.stat()
        folder = path.parent if path.name == BAG_METADATA else path
        self._files = self._files_in(folder) if folder.is_dir() else [path]

    def messages(self, bad: Callable[[str], None]) -> Iterator[Message]:
        """`bad` hears of damage, and may raise."""
        for path in self._files:
            with ExitStack() as stack:
                plain = path
                if _start(path).startswith(_ZSTD):
                    plain = Path(stack.enter_context(tempfile.TemporaryDirectory()), "bag")
                    with path.open("rb") as packed, plain.open("wb") as file:
                        try:
                            zstandard.ZstdDecompressor().copy_stream(packed, file)
                        except zstandard.ZstdError:
                            bad(f"the compression of {path.name} is damaged")
                start = _start(plain)
                if start.startswith(_MCAP):
                    yield from self._in_mcap(plain, path.name, bad)
                elif start == _SQLITE:
                    yield from self._in_sqlite(plain, path.name, bad)
                elif start:
                    bad(f"{path.name} is neither MCAP nor SQLite")
                else:
                    self._notes.add(f"{path.name} is empty, or cut short before its first message")

    def _files_in(self, folder: Path) -> list[Path]:
        """Playing a compressed bag leaves its unpacked files beside it, and one of each will do."""
        paths = sorted(p for p in folder.iterdir() if p.name.lower().endswith(BAG_ENDINGS))
        found = {path.name.removesuffix(".zstd"): path for path in paths}
        if not found:
            raise GrainwireError("this folder is no ROS 2 bag: it has no .mcap or .db3 file")
        yaml = library("ruamel.yaml", "ros")
        try:
            about = yaml.YAML(typ="safe").load((folder / BAG_METADATA).read_bytes())
            listed = about["rosbag2_bagfile_information"]["relative_file_paths"]
            for name in listed:
                if (name := PurePath(name).name.removesuffix(".zstd")) not in found:
                    self._notes.add(f"{BAG_METADATA} lists {name}, which is not in the folder")
        except (FileNotFoundError, yaml.YAMLError, LookupError, TypeError):
            self._notes.add(f"it has no sound {BAG_METADATA}, so its files were read as they are")
        return [found[name] for name in sorted(found, key=_in_counting_order)]

    def _cut(self, name: str) -> None:
        self._notes.add(f"{name} is cut short, and was read as far as it is whole")

    def _in_mcap(self, path: Path, name: str, bad: Callable[[str], None]) -> Iterator[Message]:
        kinds = library("mcap.records", "ros")
        types: dict[int, str] = {}
        sources: dict[int, Source] = {}
        for record in self._records(path, name, bad):
            if isinstance(record, kinds.Message):
                if source := sources.get(record.channel_id):
                    yield Message(source, record.log_time, record.data)
                else:
                    bad(f"{name} has a message of no known topic")
            elif isinstance(record, kinds.Schema):
                types[record.id] = record.name
            elif isinstance(record, kinds.Channel):
                described = types.get(record.schema_id, "no type"), record.message_encoding
                source = Source(record.topic, *described, record.metadata.get(ORIGIN_KEY, ""))
                sources[record.id], self.sources[source] = source, None

    def _records(self, path: Path, name: str, bad: Callable[[str], None]) -> Iterator[Any]:
        mcap = library("mcap.stream_reader", "ros")
        # LZ4 raises RuntimeError.
        faults = (library("mcap.exceptions", "ros").McapError, zstandard.ZstdError, struct.error)
        errors = (*faults, ValueError, RuntimeError, OverflowError, MemoryError)
        with path.open("rb") as file:
            reader = mcap.StreamReader(file, emit_chunks=True, record_size_limit=_MAX_RECORD)
            try:
                for record in reader.records:
                    if not isinstance(record, mcap.Chunk):
                        yield record
                        continue
                    try:
                        yield from mcap.breakup_chunk(record, validate_crc=True)
                    except errors:
                        bad(f"{name} has a damaged chunk before byte {file.tell():,}")
            except errors:
                reached, is_at_end = file.tell(), not file.read(1)
                file.seek(-len(_MCAP), 2)
                if is_at_end and (reached == len(_MCAP) or file.read() != _MCAP):
                    self._cut(name)
                else:
                    bad(f"{name} is damaged, and cannot be read beyond byte {reached:,}")

    def _in_sqlite(self, path: Path, name: str, bad: Callable[[str], None]) -> Iterator[Message]:
        # A recorder that died may have left its last commits in a log beside the file.
        log = path.with_name(f"{path.name}-wal")
        has_log = log.exists() and log.stat().st_size
        uri = f"{path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        with path.open("rb") as file:
            page, pages = struct.unpack(">16xH10xI", file.read(32).ljust(32, b"\0"))
        is_cut = not has_log and (65536 if page == 1 else page) * pages > path.stat().st_size
        if is_cut:
            self._cut(name)
        try:
            with closing(sqlite3.connect(uri, uri=True)) as database:
                database.execute("PRAGMA writable_schema = ON")  # or a cut file is refused whole
                sql = "SELECT id, name, type, serialization_format FROM topics"
                sources = {key: Source(*map(str, rest)) for key, *rest in database.execute(sql)}
                self.sources |= dict.fromkeys(sources.values())
                sql = "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
                for key, recorded_ns, data in database.execute(sql):
                    if key in sources and isinstance(recorded_ns, int) and isinstance(data, bytes):
                        yield Message(sources[key], recorded_ns, data)
                    elif not is_cut:
                        bad(f"{name} has a message of no known topic")
        except sqlite3.DatabaseError as error:
            if not is_cut:
                bad(f"{name} is damaged, or is no bag ({error})")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_SQLITE))


def _in_counting_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
