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
        self.folders: set[str] = set()
        self.capacity = 1 << 30
        self.cut_after: int | None = None  # bytes
        self.cut_after_moves: int | None = None  # renames and removals
        self.os = SimpleNamespace(
            listdir=self._listdir,
            stat=self._stat,
            statvfs=lambda _path: (0, 256, 0, 0, self.free() // 256),
            remove=self._remove,
            rename=self._rename,
            mkdir=self.folders.add,
            rmdir=self.folders.remove,
        )

    def open(self, path: str, mode: str) -> Any:
        if mode == "rb":
            return io.BytesIO(self._find(path))
        if mode == "wb" or path not in self.files:
            self.files[path] = bytearray()
        return _Writer(self, self.files[path])

    def free(self) -> int:
        return self.capacity - sum(map(len, self.files.values()))

    def _find(self, path: str) -> bytearray:
        if path not in self.files:
            raise OSError(errno.ENOENT, path)
        return self.files[path]

    def _listdir(self, folder: str) -> list[str]:
        parts = (path.rpartition("/") for path in (*self.files, *sorted(self.folders)))
        return [name for parent, _, name in parts if parent == folder]

    def _stat(self, path: str) -> tuple[int, ...]:
        return (0x4000,) if path in self.folders else (0,) * 6 + (len(self._find(path)),)

    def _remove(self, path: str) -> None:
        self._move(path)
        del self.files[path]

    def _rename(self, path: str, new_path: str) -> None:
        def moved(other: str) -> str:
            is_within = f"{other}/".startswith(f"{path}/")
            return new_path + other.removeprefix(path) if is_within else other

        self._move(path)
        if new_path in self.folders:
            raise OSError(errno.ENOTEMPTY, new_path)
        if new_path != path:
            self.files.pop(new_path, None)
        self.files = {moved(other): content for other, content in self.files.items()}
        folders = set(map(moved, self.folders))
        self.folders.clear()
        self.folders.update(folders)

    def _move(self, path: str) -> None:
        self._stat(path)
        if self.cut_after_moves is not None:
            self.cut_after_moves -= 1
            if self.cut_after_moves < 0:
                self.cut_after_moves = None
                raise PowerCut


class _Writer(io.RawIOBase):
    def __init__(self, flash: Flash, content: bytearray) -> None:
        self._flash = flash
        self._content = content

    def tell(self) -> int:
        return len(self._content)

    def write(self, data: Any) -> int:
        flash = self._flash
        if len(data) > flash.free():
            raise OSError(errno.ENOSPC, "full")
        if flash.cut_after is not None:
            if flash.cut_after < len(data):
                self._content += data[: flash.cut_after]
                flash.cut_after = None
                raise PowerCut
            flash.cut_after -= len(data)
        self._content += data
        return len(data)
