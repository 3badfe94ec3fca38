"""Room on the disk that is kept back, so that a full store can still be read, copied and pruned.

Even a deletion must first be written to SQLite's log. So the database never grows into the last
few megabytes, and a file of that size keeps other programs out of them until they are needed.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

NAME = "reserve"
_BYTES = 8 << 20  # twice what the log holds between two checkpoints
_HELD_BELOW = 1 << 30  # a disk with more than this free is far from full


class Reserve:
    def __init__(self, folder: Path, *, as_file: bool = True) -> None:
        self._folder = folder
        self._as_file = as_file
        self._file = folder / NAME
        self.disk_bytes = shutil.disk_usage(folder).total
        self.size = min(_BYTES, self.disk_bytes // 4)
        self._for_the_log = self.size // 8

    def free(self) -> int:
        # A file system that does not know its size says that it has none.
        return shutil.disk_usage(self._folder).free if self.disk_bytes else _HELD_BELOW

    def spare(self) -> int:
        """What the database may grow by, whether or not the file is held."""
        return max(0, self.free() + self._held() - self.size - 2 * self._for_the_log)

    def is_spent(self) -> bool:
        """Whether all that is left is the reserve."""
        return self.spare() < self._for_the_log

    def hold(self) -> None:
        lacking = self.size - self._held()
        if (
            self._as_file
            and lacking > 0
            and lacking + 2 * self._for_the_log <= self.free() < _HELD_BELOW
        ):
            with (
                suppress(OSError),
                open(os.open(self._file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file,
            ):
                file.write(os.urandom(self.size))  # zeros take no room on a disk that compresses

    def make_way(self, *, urgently: bool = False) -> None:
        """Give the room up if the disk has none besides."""
        if self._as_file and self.free() < (self.size if urgently else self._for_the_log):
            self._file.unlink(missing_ok=True)

    def _held(self) -> int:
        with suppress(FileNotFoundError):
            return self._file.stat().st_size if self._as_file else 0
        return 0
