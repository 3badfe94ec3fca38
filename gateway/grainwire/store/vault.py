"""Keys for personal data (OMS §20.3). Destroying one erases all that it encrypted, in backups too.

There is a key for each person and each consent of theirs. It is derived by HKDF from the master
key and a random secret in a file of its own, so that the master key alone cannot make it again.
The file's name is a blind index of the person and the consent.
"""

import hmac
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .database import DamagedError
from .files import read_versioned, sync_folder, write_versioned
from .keys import Keys


class Vault(Protocol):
    def key_for(self, user_id: str | None, basis: str | None) -> str:
        """The id of the key for this person and consent. It is made if there is none."""

    def keys_of(self, *, user_id: str | None = None, basis: str | None = None) -> list[str]: ...

    def key(self, key_id: str) -> bytes | None:
        """Read afresh each time: another process may have destroyed it."""

    def destroy(self, key_id: str) -> None: ...

    def seal(self, key_id: str | None, data: bytes) -> bytes:
        """What has no key is not personal, and is kept as it is."""
        if key_id is None:
            return data
        if (key := self.key(key_id)) is None:
            raise DamagedError("a key for personal data has gone")
        nonce = os.urandom(12)
        return nonce + AESGCM(key).encrypt(nonce, data, key_id.encode())

    def open(self, key_id: str | None, sealed: bytes) -> bytes | None:
        """None once the key has been destroyed."""
        if not key_id:
            return sealed
        key = self.key(key_id)
        try:
            return AESGCM(key).decrypt(sealed[:12], sealed[12:], key_id.encode()) if key else None
        except (InvalidTag, ValueError):
            raise DamagedError("an encrypted grain does not open with its key") from None


def blind_index(master: bytes, text: str | None) -> str:
    message = b"" if text is None else b"=" + text.encode(errors="surrogatepass")
    return hmac.digest(master, message, "sha256")[:16].hex()


class FileVault(Vault):
    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._folder = keys.folder / "subjects"
        self._graves = keys.folder / "destroyed"  # an empty file for each, named by its random id
        self._known: dict[str, Path] = {}

    def key_for(self, user_id: str | None, basis: str | None) -> str:
        scope = f"{blind_index(self._master, user_id)}-{blind_index(self._master, basis)}"
        for name in self._names(f"{scope}.*"):
            return name.partition(".")[2]
        key_id = os.urandom(12).hex()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_versioned(self._folder / f"{scope}.{key_id}", {"secret": os.urandom(32).hex()})
        return key_id

    def keys_of(self, *, user_id: str | None = None, basis: str | None = None) -> list[str]:
        token = blind_index(self._master, basis if user_id is None else user_id)
        pattern = f"*-{token}.*" if user_id is None else f"{token}-*"
        return [name.partition(".")[2] for name in self._names(pattern)]

    def key(self, key_id: str) -> bytes | None:
        with suppress(FileNotFoundError):
            path = self._path(key_id)
            if path and path.read_bytes().strip(b"\0"):  # else its destruction was cut short
                secret = bytes.fromhex(read_versioned(path, "secret"))
                return HKDF(SHA256(), 32, secret, path.name.encode()).derive(self._master)
        return None

    def destroy(self, key_id: str) -> None:
        if path := self._path(key_id):
            with path.open("r+b") as file:
                file.write(bytes(path.stat().st_size))
                file.flush()
                os.fsync(file.fileno())
                file.truncate(0)
            self._graves.mkdir(mode=0o700, exist_ok=True)
            path.replace(self._graves / key_id)
            sync_folder(self._graves)
            sync_folder(self._folder)

    def destroyed(self) -> set[str]:
        """A hub must tell a key that was destroyed from one that this folder never had."""
        return {path.name for path in self._graves.glob("*")}

    @cached_property
    def _master(self) -> bytes:
        return bytes.fromhex(self._keys.once("master", os.urandom(32).hex()))

    def _names(self, pattern: str) -> list[str]:
        return sorted(path.name for path in self._folder.glob(pattern) if path.name[0] != ".")

    def _path(self, key_id: str) -> Path | None:
        if key_id not in self._known:
            self._known.update({n.partition(".")[2]: self._folder / n for n in self._names("*")})
        path = self._known.get(key_id)
        return path if path and path.exists() else None
