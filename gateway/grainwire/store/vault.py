"""Keys for personal data (OMS §20.3). Destroying one erases all that it encrypted, in backups too.

There is a key for each person and each consent of theirs. It is derived by HKDF from the master
key and a random secret in a file of its own, so that the master key alone cannot make it again.
The file's name is a blind index of the person and the consent.
"""

import hmac
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from ..oms.errors import GrainwireError
from .database import DamagedError
from .files import read_versioned, sync_folder, write_versioned
from .keys import PUT_BACK, Keys, key_bytes


class Vault(Protocol):
    def key_for(self, user_id: str | None, basis: str | None) -> str:
        """The id of the key for this person and consent. It is made if there is none."""

    def keys_of(self, *, user_id: str | None = None, basis: str | None = None) -> list[str]: ...

    def key(self, key_id: str) -> bytes | None:
        """Read afresh each time: another process may have destroyed it."""

    def destroy(self, key_id: str) -> None: ...

    def is_destroyed(self, key_id: str) -> bool:
        """On record. A key that is only missing may yet come back."""
        return self.key(key_id) is None

    def seal(self, key_id: str | None, data: bytes) -> bytes:
        """What has no key is not personal, and is kept as it is."""
        if key_id is None:
            return data
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if (key := self.key(key_id)) is None:
            raise DamagedError("a key for personal data has gone")
        nonce = os.urandom(12)
        return nonce + AESGCM(key).encrypt(nonce, data, key_id.encode())

    def open(self, key_id: str | None, sealed: bytes) -> bytes | None:
        """None if the key has been destroyed, or is missing."""
        if not key_id:
            return sealed
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key = self.key(key_id)
        try:
            return AESGCM(key).decrypt(sealed[:12], sealed[12:], key_id.encode()) if key else None
        except (InvalidTag, ValueError):
            raise DamagedError("an encrypted grain does not open with its key") from None


def blind_index(master: bytes, text: str | None) -> str:
    message = b"" if text is None else b"=" + text.encode(errors="surrogatepass")
    return hmac.digest(master, message, "sha256")[:16].hex()


class FileVault(Vault):
    def __init__(self, keys: Keys, in_use: Callable[[], Iterable[str]]) -> None:
        """`in_use` gives the ids of the keys that the store's grains need."""
        self._keys = keys
        self._in_use = in_use
        self._folder = keys.folder / "subjects"
        self._graves = keys.folder / "destroyed"  # an empty file for each, named by its random id
        self._known: dict[str, Path] = {}

    def key_for(self, user_id: str | None, basis: str | None) -> str:
        scope = f"{blind_index(self._master, user_id)}-{blind_index(self._master, basis)}"
        for name in self._names(f"{scope}.*"):
            if self.key(key_id := name.partition(".")[2]):
                return key_id
        key_id = os.urandom(12).hex()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_versioned(self._folder / f"{scope}.{key_id}", {"secret": os.urandom(32).hex()})
        return key_id

    def keys_of(self, *, user_id: str | None = None, basis: str | None = None) -> list[str]:
        if not (self._keys.has("master") or self._names("*")):
            return []
        token = blind_index(self._master, basis if user_id is None else user_id)
        pattern = f"*-{token}.*" if user_id is None else f"{token}-*"
        return [name.partition(".")[2] for name in self._names(pattern)]

    def key(self, key_id: str) -> bytes | None:
        with suppress(FileNotFoundError):
            path = self._path(key_id)
            if path and not self.is_destroyed(key_id) and path.read_bytes().strip(b"\0"):
                secret = key_bytes(read_versioned(path, "secret"), path)
                if self._keys.has("master"):
                    from cryptography.hazmat.primitives.hashes import SHA256
                    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

                    return HKDF(SHA256(), 32, secret, path.name.encode()).derive(self._master)
        return None

    def destroy(self, key_id: str) -> None:
        """The record comes first, so that a cut leaves no doubt."""
        self._graves.mkdir(mode=0o700, exist_ok=True)
        (self._graves / key_id).touch(0o600)
        sync_folder(self._graves)
        if path := self._path(key_id):
            with path.open("r+b") as file:
                file.write(bytes(path.stat().st_size))
                file.flush()
                os.fsync(file.fileno())
            path.unlink()
            sync_folder(self._folder)

    def is_destroyed(self, key_id: str) -> bool:
        return os.path.exists(os.path.join(self._graves, key_id))

    def finish_destroying(self) -> None:
        """After a cut, or after an older copy of the keys was put back."""
        for key_id in self.destroyed():
            if self._path(key_id):
                self.destroy(key_id)

    def destroyed(self) -> set[str]:
        """A hub must tell a key that was destroyed from one that this folder never had."""
        return {path.name for path in self._graves.glob("*")}

    @cached_property
    def _master(self) -> bytes:
        if not self._keys.has("master") and (
            self._names("*") or not all(map(self.is_destroyed, self._in_use()))
        ):
            raise GrainwireError(f"{self._keys.folder / 'master.json'} is missing: {PUT_BACK}")
        return self._keys.secret("master")

    def _names(self, pattern: str) -> list[str]:
        return sorted(path.name for path in self._folder.glob(pattern) if path.name[0] != ".")

    def _path(self, key_id: str) -> Path | None:
        if key_id not in self._known:
            self._known.update({n.partition(".")[2]: self._folder / n for n in self._names("*")})
        path = self._known.get(key_id)
        return path if path and path.exists() else None
