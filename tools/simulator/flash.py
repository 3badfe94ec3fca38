"""A board's file system, which may fill up, or lose power at any byte."""

import errno
import io
from types import SimpleNamespace
from typing import Any


class PowerCut(BaseException):
    """No `except` in the firmware may catch this."""


class Flash:
    def __init__(self) -> None:
        self.files: dict[str, bytearray] = {}
        self.capacity = 1 << 30
        self.cut_after: int | None = None  # bytes
        self.os = SimpleNamespace(
            listdir=self._listdir, stat=self._stat, remove=self._remove, mkdir=lambda _path: None
        )

    def open(self, path: str, mode: str) -> Any:
        if mode == "rb":
            return io.BytesIO(self._find(path))
        if mode == "wb" or path not in self.files:
            self.files[path] = bytearray()
        return _Writer(self, self.files[path])

    def _find(self, path: str) -> bytearray:
        if path not in self.files:
            raise OSError(errno.ENOENT, path)
        return self.files[path]

    def _listdir(self, folder: str) -> list[str]:
        return [path.rpartition("/")[2] for path in self.files if path.startswith(folder + "/")]

    def _stat(self, path: str) -> tuple[int, ...]:
        return (0,) * 6 + (len(self._find(path)),)

    def _remove(self, path: str) -> None:
        self._find(path)
        del self.files[path]


class _Writer(io.RawIOBase):
    def __init__(self, flash: Flash, content: bytearray) -> None:
        self._flash = flash
        self._content = content

    def write(self, data: Any) -> int:
        flash = self._flash
        if sum(map(len, flash.files.values())) + len(data) > flash.capacity:
            raise OSError(errno.ENOSPC, "full")
        if flash.cut_after is not None:
            if flash.cut_after < len(data):
                self._content += data[: flash.cut_after]
                flash.cut_after = None
                raise PowerCut
            flash.cut_after -= len(data)
        self._content += data
        return len(data)
