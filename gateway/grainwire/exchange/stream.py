"""The stream framing of OMS §11.6: a length before each grain, and a zero at the end."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO

from .records import Blob, checked_size, damaged, exactly


def write(file: IO[bytes], blobs: Iterable[Blob]) -> None:
    for blob in blobs:
        file.write(len(blob.data).to_bytes(4, "big") + blob.data)
    file.write(bytes(4))


def read(file: IO[bytes]) -> Iterator[Blob]:
    for number in count():
        where = f"grain {number} (byte {file.tell()})"
        size = checked_size(int.from_bytes(exactly(file, 4, where), "big"), where)
        if not size:
            break
        yield Blob(exactly(file, size, where), where)
    if file.read(1):
        raise damaged(f"bytes follow the end of the stream, from byte {file.tell() - 1}")
