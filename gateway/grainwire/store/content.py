"""Large content beside the database: a file for each SHA-256, named by it (OMS §7, §20.5)."""

import errno
import hashlib
import hmac
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO, Any, Protocol

from ..oms.errors import GrainError, GrainwireError, NotFoundError, brief
from .database import Database
from .files import set_aside, sync_folder
from .grains import Grains, strings

Turn = Callable[[], AbstractContextManager[object]]

SCHEME = "cas://sha256:"
GRACE_S = 3600  # for the grain that will refer to new content
_CHUNK = 1 << 20
_URI = re.compile("(?:(?:cas://)?sha256:)?([0-9a-f]{64})")
_PARTIAL = ".partial-"


def digests_in(fields: Mapping[str, Any]) -> set[str]:
    """Of the content that a grain names, wherever it does."""
    uris = (text for text in strings(dict(fields)) if text.startswith(SCHEME))
    return {found[1] for uri in uris if (found := _URI.fullmatch(uri))}


def digest_of(uri: str) -> str:
    if found := _URI.fullmatch(uri.strip().lower()):
        return found[1]
    raise GrainwireError(f"{brief(uri)} is not {SCHEME} and 64 digits; nothing else is fetched")


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK):
        yield chunk


def check(file: IO[bytes], digest: str) -> None:
    found = hashlib.sha256()
    for chunk in chunks(file):
        found.update(chunk)
    _compare(found.hexdigest(), digest)


def _compare(found: str, digest: str) -> None:
    if not hmac.compare_digest(found, digest):
        raise GrainError("ERR_INTEGRITY", f"the content {SCHEME}{digest} is damaged")


class Content(Protocol):
    def put(
        self, parts: Iterable[bytes], expected: str | None = None, turn: Turn | None = None
    ) -> tuple[str, int]:
        """Returns the digest and the size. Storing it again mends a damaged copy.

        `turn` is a transaction, for a store that threads share. Only the last moment needs it.
        """

    def open(self, digest: str) -> IO[bytes]:
        """All of it is checked before any of it is handed out."""

    def size(self, digest: str) -> int | None: ...

    def collect(self, grace_s: float = GRACE_S) -> Iterator[int]:
        """Remove what no grain names. Yields the size of each that went, and 0 now and then."""


class FileContent(Content):
    def __init__(self, root: Path, database: Database, grains: Grains) -> None:
        self._root = root
        self._database = database
        self._grains = grains

    def put(
        self, parts: Iterable[bytes], expected: str | None = None, turn: Turn | None = None
    ) -> tuple[str, int]:
        self._root.mkdir(mode=0o700, exist_ok=True)
        handle, partial = tempfile.mkstemp(dir=self._root, prefix=_PARTIAL)
        try:
            found = hashlib.sha256()
            with os.fdopen(handle, "wb") as file:
                for part in parts:
                    found.update(part)
                    file.write(part)
                file.flush()
                os.fsync(handle)
                size = file.tell()
            digest = found.hexdigest()
            _compare(digest, expected or digest)
            path = self._path(digest)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.utime(partial)
            with (turn or self._database.transaction)():  # so no collector is midway
                os.replace(partial, path)
        finally:
            Path(partial).unlink(missing_ok=True)
        for folder in path.parents[:4]:
            sync_folder(folder)
        return digest, size

    def open(self, digest: str) -> IO[bytes]:
        try:
            file = self._path(digest).open("rb")
        except FileNotFoundError:
            raise NotFoundError(f"the content {SCHEME}{digest} is not in this store") from None
        try:
            check(file, digest)
            file.seek(0)
        except GrainError as error:
            file.close()
            advice = f"store it again, or remove {self._path(digest)}"
            raise GrainError(error.code, f"{error.reason}: {advice}") from None
        return file

    def size(self, digest: str) -> int | None:
        with suppress(FileNotFoundError):
            return self._path(digest).stat().st_size
        return None

    def digests(self) -> Iterator[str]:
        for part in sorted(self._root.glob("sha256/??")):
            yield from sorted(name for name in os.listdir(part) if _URI.fullmatch(name))

    def checks(self) -> Iterator[str | None]:
        """For each file, its fault or None."""
        return map(self._fault, self.digests())

    def set_damaged_aside(self) -> list[str]:
        damaged = list(filter(self._fault, self.digests()))
        for digest in damaged:
            set_aside(self._path(digest), "damaged")
        return damaged

    def _fault(self, digest: str) -> str | None:
        try:
            with suppress(NotFoundError):  # collected meanwhile
                self.open(digest).close()
        except GrainError as error:
            return error.reason
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return f"the content {SCHEME}{digest} cannot be read from the disk"
        return None

    def collect(self, grace_s: float = GRACE_S) -> Iterator[int]:
        before = time.time() - grace_s
        for partial in self._root.glob(f"{_PARTIAL}*"):
            with suppress(FileNotFoundError):
                if partial.stat().st_mtime < time.time() - GRACE_S:
                    partial.unlink()
        for count, digest in enumerate(self.digests(), 1):
            if not self._grains.is_cited(digest):
                yield self._remove(digest, before)
            elif count % 256 == 0:
                yield 0

    def release(self, digests: Iterable[str]) -> None:
        """After a deletion or an erasure: remove at once what only the removed grains named."""
        for digest in digests:
            if self._path(digest).exists():
                self._remove(digest, float("inf"))

    def _remove(self, digest: str, before: float) -> int:
        path = self._path(digest)
        with self._database.transaction(), suppress(FileNotFoundError):
            status = path.stat()
            if status.st_mtime <= before and not self._grains.is_cited(digest):
                path.unlink()
                return status.st_size
        return 0

    def _path(self, digest: str) -> Path:
        return self._root / "sha256" / digest[:2] / digest
