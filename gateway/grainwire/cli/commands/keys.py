"""`key` and `sign`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from ...oms.did import SigningKey
from ...oms.errors import GrainwireError
from ...oms.grain import GRAIN_STARTS, PROFILES, address, decode, encode
from ...store.files import write_private
from ...store.opening import open_storage
from ..options import FILE, data_place, required_storage
from ..parser import command, option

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


@command(
    "key new",
    "a.pem",
    FILE,
    option(
        "--algorithm",
        "its algorithm (default: Ed25519)",
        choices=["Ed25519", "ES256"],
        default="Ed25519",
    ),
)
def key_new(options: Namespace) -> None:
    """Make a signing key, and print its identity, a DID."""
    key = SigningKey.generate(options.algorithm)
    _write_new(options.file, key.to_pem())
    print(key.did)


@command("key did", "", option("file FILE", type=Path, nargs="?"))
def key_did(options: Namespace) -> None:
    """Print a key's DID, or the gateway's."""
    if options.file:
        print(SigningKey.from_pem(_read(options.file)).did)
        return
    with required_storage(options) as storage:
        print(storage.keys.gateway_did)


@command("key trust", "did.json", FILE)
def key_trust(options: Namespace) -> None:
    """Take a did:web's keys from its DID document."""
    document = _json(options.file, _read(options.file))
    with open_storage(data_place(options)) as storage, storage.writing.transaction():
        did = storage.writing.trust(document)
    print(f"this store now knows the keys of {ascii(did)[1:-1]}")


@command(
    "sign",
    "goal.json --key a.pem --out goal.grain",
    FILE,
    option("--key FILE", "a private key in PEM", type=Path, required=True),
    option("--out FILE", "where to write the signed grain", type=Path, required=True),
    option("--did", "sign as this did:web (default: the key's own did:key)"),
)
def sign(options: Namespace) -> None:
    key, data = SigningKey.from_pem(_read(options.key), options.did), _read(options.file)
    is_grain = data[:1] in GRAIN_STARTS
    fields = decode(data, verify_signature=False) if is_grain else _json(options.file, data)
    _write_new(options.out, signed := encode(fields, key=key))
    print(address(signed))
