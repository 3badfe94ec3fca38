"""An .mg file's grains as a stream of bytes, inflated a little at a time."""

from typing import IO

import zstandard

from ..oms.payload import MAX_WINDOW
from .records import damaged

_PIECE = 256  # so little cannot inflate to more than 8 MB
_MAX_RATIO, _FREE_BYTES = 1000, 1 << 24


class Region:
    def __init__(self, file: IO[bytes], start: int, end: int, compressed: bool) -> None:
        self._file = file
        self._start = self._position = start
        self._end = end
        self._held = bytearray()
        self._inflated = 0
        inflater = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW)
        self._inflater = inflater.decompressobj() if compressed else None

    def peek(self, size: int) -> bytes:
        while len(self._held) < size and self._position < self._end:
            if self._inflater and self._inflater.eof:
                break
            self._fill()
        return bytes(self._held[:size])

    def take(self, size: int) -> bytes:
        data = self.peek(size)
        if len(data) < size:
            raise damaged("the file is cut short")
        del self._held[:size]
        return data

    def finish(self) -> int:
        """Where the region ends, once its last grain has been taken."""
        if self._inflater is None:
            return self._position - len(self._held)
        if self.peek(1) or not self._inflater.eof:
            raise damaged(f"the grains do not end where the index says, by byte {self._position}")
        return self._position - len(self._inflater.unused_data)

    def _fill(self) -> None:
        self._file.seek(self._position)
        data = self._file.read(min(_PIECE if self._inflater else 65536, self._end - self._position))
        if not data:
            raise damaged("the file shrank while it was read")
        self._position += len(data)
        try:
            data = self._inflater.decompress(data) if self._inflater else data
        except zstandard.ZstdError as error:
            raise damaged(f"zstd fails by byte {self._position}: {error}") from None
        self._inflated += len(data)
        if self._inflated > _FREE_BYTES + _MAX_RATIO * (self._position - self._start):
            raise damaged(f"the grains inflate to over {_MAX_RATIO} times their size")
        self._held += data
