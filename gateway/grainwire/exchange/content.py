"""Content that travels with an export: `may.mg` has it in the folder `may.mg.content`.

Each file there is named by its SHA-256, which the export's grains hold, so a signature on the
export covers it.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..oms.errors import GrainError, NotFoundError
from ..oms.grain import read_trusted
from ..store.content import SCHEME, check, chunks, digests_in
from ..store.files import replacing
from ..store.storage import Storage
from . import importing
from .records import Blob

_MARKS = (SCHEME.encode(), b"\x28\xb5\x2f\xfd")  # the second starts a compressed payload


class Carried(NamedTuple):
    files: int
    absent: int  # named by the grains, and not there


def beside(path: Path) -> Path:
    return path.with_name(path.name + ".content")


def send(folder: Storage, path: Path) -> Carried:
    """Copy what the grains in the exported file name."""
    files = absent = 0
    for digest in _named(path):
        try:
            with folder.content.open(digest) as source:
                beside(path).mkdir(mode=0o700, exist_ok=True)
                with replacing(beside(path) / digest) as partial, partial.open("wb") as target:
                    shutil.copyfileobj(source, target)
            files += 1
        except NotFoundError:
            absent += 1
    return Carried(files, absent)


def receive(folder: Storage | None, path: Path) -> Carried:
    """Store what came with a checked file, before its grains. With no folder, only check it."""
    files = absent = 0
    for digest in _named(path) if beside(path).is_dir() else ():
        if not (source := beside(path) / digest).is_file():
            absent += 1
            continue
        with source.open("rb") as file:
            try:
                if folder:
                    folder.content.put(chunks(file), digest)
                else:
                    check(file, digest)
            except GrainError:
                raise GrainError("ERR_INTEGRITY", f"{source} is damaged") from None
        files += 1
    return Carried(files, absent)


def named_by(grain: bytes) -> set[str]:
    may_name = any(mark in grain for mark in _MARKS)
    return digests_in(read_trusted(grain).fields) if may_name else set()


def _named(path: Path) -> Iterator[str]:
    seen: set[str] = set()
    with path.open("rb") as file:
        for record in importing.records(file):
            if isinstance(record, Blob):
                new = named_by(record.data) - seen
                seen |= new
                yield from sorted(new)
