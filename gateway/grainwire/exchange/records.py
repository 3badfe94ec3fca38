"""What the file formats hand to an import and take from an export."""

from typing import IO, Any, NamedTuple

from ..oms.errors import GrainError
from ..oms.grain import MAX_ENVELOPE, PROFILES, Grain

MAX_GRAIN = PROFILES["extended"].max_bytes + MAX_ENVELOPE


class Blob(NamedTuple):
    data: bytes
    where: str = ""
    address: str | None = None  # what the file says that it is
    supersedes: bool = False  # the grain that it derives from
    checked: Grain | None = None  # where it was encoded here, from its fields


class ManifestEntry(NamedTuple):
    """A grain's state, in the keys of an index manifest (OMS §11.7)."""

    address: str
    state: dict[str, Any]


class Deletion(NamedTuple):
    address: str


Record = Blob | ManifestEntry | Deletion


def damaged(reason: str) -> GrainError:
    return GrainError("ERR_CORRUPT", reason)


def checked_size(size: int, where: str) -> int:
    if not 0 <= size <= MAX_GRAIN:
        raise damaged(f"{where} claims {size} bytes, and the limit is {MAX_GRAIN}")
    return size


def exactly(file: IO[bytes], size: int, where: str) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise damaged(f"the file is cut short in {where}")
    return data
