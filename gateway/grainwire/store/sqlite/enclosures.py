"""What a backup encloses beside the store: the settings file, and if asked, the keys.

Both are encrypted. The settings may hold passwords, so they need the gateway's key. The keys need
a passphrase.
"""

import hashlib
import hmac
import os
import shutil
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgpack

from ...oms.errors import GrainwireError
from ..database import DamagedError
from ..files import set_aside, write_private
from . import witness
from .connection import LocalDatabase
from .folder import DataFolder

SETTINGS_NAME = "grainwire.toml"
_TABLE = "backup_enclosures"
_VERSION = 1
_NONCE = 12  # it is also the passphrase's salt
_PERSONAL = ("master.json", "subjects", "destroyed")


def pack(copy: DataFolder, settings: Path | None, passphrase: str | None) -> None:
    sealed = {}
    if (settings := settings or copy.own_folder(SETTINGS_NAME)).is_file():
        sealed["settings"] = _seal(lambda _salt: _settings_key(copy), settings.read_bytes())
    if passphrase is not None:
        root = copy.keys.folder
        paths = (path for path in root.rglob("[!.]*") if path.is_file())
        files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
        files.pop(witness.NAME, None)
        sealed["keys"] = _seal(lambda salt: _stretched(passphrase, salt), msgpack.packb(files))
    if sealed:
        with copy.database.transaction():
            copy.database.run(f"CREATE TABLE {_TABLE} (name TEXT, version INTEGER, data BLOB)")
            rows = [(name, _VERSION, data) for name, data in sealed.items()]
            copy.database.run_many(f"INSERT INTO {_TABLE} VALUES (?, ?, ?)", rows)


@contextmanager
def keys_from(backup: Path, keys: Path, passphrase: Callable[[], str]) -> Iterator[list[str]]:
    """Put a backup's keys in place, and take them away again if the block fails.

    Where the same gateway's keys are there already, they are the newer ones, and stay.
    """
    with closing(LocalDatabase(str(backup), 0)) as database:
        sealed = _enclosed(database, "keys")
    identity, notes = keys / "gateway.json", list[str]()
    if sealed is None:
        if not identity.exists():
            raise GrainwireError(f"it has no keys of its own: put the store's keys in {keys} first")
        yield notes
        return
    if (packed := _open(lambda salt: _stretched(passphrase(), salt), sealed)) is None:
        raise GrainwireError("the passphrase is not the one that it was made with")
    files: dict[str, bytes] = msgpack.unpackb(packed)
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in files):
        raise GrainwireError("it names a file outside the folder of keys")
    if identity.exists() and identity.read_bytes() == files[identity.name]:
        _write_absent(keys, {n: data for n, data in files.items() if n.startswith(_PERSONAL)})
        yield notes
        return
    others = set_aside(keys, "replaced") if keys.exists() and any(keys.iterdir()) else None
    try:
        _write_absent(keys, files)
        yield notes
    except BaseException:
        shutil.rmtree(keys, ignore_errors=True)
        if others:
            others.rename(keys)
        raise
    notes += [f"the keys that were there are now in {others}"] if others else []


def unpack_settings(copy: DataFolder) -> list[str]:
    """And drop the enclosures. A settings file that is there is the operator's later word."""
    sealed = _enclosed(copy.database, "settings")
    copy.database.run_script(f"PRAGMA secure_delete = ON; DROP TABLE IF EXISTS {_TABLE}")
    if sealed is None:
        return []
    if (text := _open(lambda _salt: _settings_key(copy), sealed)) is None:
        return [f"its {SETTINGS_NAME} is damaged, and was left out"]
    path = copy.own_folder(SETTINGS_NAME)
    if not path.exists():
        write_private(path, text)
        return [f"wrote {path}"]
    if path.read_bytes() == text:
        return []
    write_private(theirs := path.with_name(f"{path.name}.restored"), text)
    return [f"{path} stays as it is; the backup's differs, and is now {theirs}"]


def _write_absent(keys: Path, files: dict[str, bytes]) -> None:
    keys.mkdir(mode=0o700, exist_ok=True)
    for name, data in files.items():
        if not (path := keys / name).exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            write_private(path, data)


def _enclosed(database: LocalDatabase, name: str) -> bytes | None:
    if not database.has_table(_TABLE):
        return None
    for version, data in database.all(
        f"SELECT version, data FROM {_TABLE} WHERE name = ?", (name,)
    ):
        if not (isinstance(version, int) and isinstance(data, bytes)):
            raise DamagedError(f"its {name} are damaged")
        if version > _VERSION:
            raise GrainwireError("it is from a newer grainwire: upgrade this one")
        return data
    return None


def _settings_key(copy: DataFolder) -> bytes:
    return hmac.digest(copy.keys.secret("gateway"), b"grainwire backup settings", "sha256")


def _stretched(passphrase: str, salt: bytes) -> bytes:
    typed = unicodedata.normalize("NFC", passphrase).encode()
    return hashlib.scrypt(typed, salt=salt, n=1 << 15, r=8, p=3, maxmem=64 << 20, dklen=32)


def _seal(key_for: Callable[[bytes], bytes], data: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = os.urandom(_NONCE)
    return nonce + AESGCM(key_for(nonce)).encrypt(nonce, data, None)


def _open(key_for: Callable[[bytes], bytes], sealed: bytes) -> bytes | None:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = sealed[:_NONCE]
    try:
        return AESGCM(key_for(nonce)).decrypt(nonce, sealed[_NONCE:], None)
    except InvalidTag:
        return None
