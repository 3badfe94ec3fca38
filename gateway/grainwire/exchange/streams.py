"""Two files that are read from their start: a stream of grains, and areev's bundle.

A stream (OMS §11.6) has a length before each grain, and a zero at the end. A bundle is areev's log
of operations, each with its grain.

A stream carries no states, and only each grain's form is checked. A bundle carries supersession by
a derived grain, though areev follows only those that it wrote itself, and shows both grains of any
other.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO

from ..oms.grain import read_trusted
from .records import Blob, Deletion, checked_size, damaged, exactly

BUNDLE_MAGIC = b"MGB1"
_RECORD = struct.Struct("<Bq32sI")  # operation, clock, address, length
_ADD, _SUPERSEDE, _FORGET = 1, 2, 3


def write_stream(file: IO[bytes], blobs: Iterable[Blob]) -> None:
    for blob in blobs:
        file.write(len(blob.data).to_bytes(4, "big") + blob.data)
    file.write(bytes(4))


def read_stream(file: IO[bytes]) -> Iterator[Blob]:
    for number in count():
        where = f"grain {number} (byte {file.tell()})"
        size = checked_size(int.from_bytes(exactly(file, 4, where), "big"), where)
        if not size:
            break
        yield Blob(exactly(file, size, where), where)
    if file.read(1):
        raise damaged(f"bytes follow the end of the stream, from byte {file.tell() - 1}")


def write_bundle(file: IO[bytes], blobs: Iterable[Blob]) -> None:
    file.write(BUNDLE_MAGIC)
    clock = 0
    for blob in blobs:
        grain = read_trusted(blob.data)
        clock = max(clock + 1, grain.created_ms << 16)
        operation = _SUPERSEDE if blob.supersedes else _ADD
        file.write(_RECORD.pack(operation, clock, bytes.fromhex(grain.address), len(blob.data)))
        file.write(blob.data)


def read_bundle(file: IO[bytes]) -> Iterator[Blob | Deletion]:
    if (magic := file.read(4)) != BUNDLE_MAGIC:
        raise damaged(f"this bundle starts {magic!r}, and only {BUNDLE_MAGIC!r} is known")
    number = 0
    while first := file.read(1):
        where = f"record {number} (byte {file.tell() - 1})"
        operation, _, digest, size = _RECORD.unpack(first + exactly(file, _RECORD.size - 1, where))
        data = exactly(file, checked_size(size, where), where)
        if operation not in (_ADD, _SUPERSEDE, _FORGET):
            raise damaged(f"{where} has the unknown operation {operation}")
        if operation == _FORGET:
            yield Deletion(digest.hex())
        elif data:  # a grain that was forgotten later has no bytes
            yield Blob(data, where, digest.hex(), operation == _SUPERSEDE)
        number += 1
