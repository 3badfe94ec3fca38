"""`key` and `sign`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..oms.did import SigningKey
from ..oms.errors import GrainwireError
from ..oms.grain import GRAIN_STARTS, PROFILES, address, decode, encode
from ..store.files import write_private
from ..store.opening import open_folder
from .options import data_place, required_folder

_MAX_FILE = 4 * PROFILES["extended"].max_bytes


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(_MAX_FILE + 1)
    if len(data) > _MAX_FILE:
        raise GrainwireError(f"{path} is over the limit of {_MAX_FILE} bytes")
    return data


def _json(path: Path, data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise GrainwireError(f"{path} is not JSON: {error}") from None


def _write_new(path: Path, data: bytes) -> None:
    if path.exists() or not path.parent.is_dir():
        raise GrainwireError(f"cannot write {path}: name a new file, in a folder that exists")
    write_private(path, data, replace=False)


def new_key(options: Namespace) -> None:
    key = SigningKey.generate(options.algorithm)
    _write_new(options.file, key.to_pem())
    print(key.did)


def show_did(options: Namespace) -> None:
    if options.file:
        print(SigningKey.from_pem(_read(options.file)).did)
        return
    with required_folder(options) as folder:
        print(folder.keys.gateway_did)


def trust(options: Namespace) -> None:
    document = _json(options.file, _read(options.file))
    with open_folder(data_place(options)) as folder, folder.writing.transaction():
        did = folder.writing.trust(document)
    print(f"this store now knows the keys of {ascii(did)[1:-1]}")


def sign(options: Namespace) -> None:
    key, data = SigningKey.from_pem(_read(options.key), options.did), _read(options.file)
    is_grain = data[:1] in GRAIN_STARTS
    fields = decode(data, verify_signature=False) if is_grain else _json(options.file, data)
    _write_new(options.out, signed := encode(fields, key=key))
    print(address(signed))
