"""Small records that outlive a reset. Each is a file of JSON, which is replaced whole."""

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any


def checked(record: object, path: str) -> "dict[str, Any]":
    if not isinstance(record, dict) or type(record.get("version")) is not int:
        return {}
    if record["version"] > 1:
        raise ValueError(path + " was written by a newer grainlet: upgrade this one")
    return record


def read_record(path: str) -> "dict[str, Any]":
    """An empty one, if there is none or it is damaged."""
    try:
        with open(path, "rb") as file:
            data = file.read()
        record = json.loads(data[3:] if data[:3] == b"\xef\xbb\xbf" else data)
    except (OSError, ValueError):
        return {}
    return checked(record, path)


def write_record(path: str, record: "dict[str, Any]") -> None:
    write_file(path, json.dumps(record).encode())


def write_file(path: str, data: bytes) -> None:
    with open(path + ".new", "wb") as file:
        append(file, data)
        make_durable(file)
    os.rename(path + ".new", path)


def append(file: "IO[bytes]", data: bytes) -> None:
    if file.write(data) != len(data):  # FAT does not raise
        raise OSError(28)


def make_durable(file: "IO[bytes]") -> None:
    file.flush()
    if hasattr(os, "fsync"):
        os.fsync(file.fileno())


def discard(path: str) -> None:
    try:
        os.remove(path)
    except OSError:
        pass
