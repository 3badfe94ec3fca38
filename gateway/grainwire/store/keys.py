"""The gateway's and the devices' secrets. They live apart from the database, a file each.

gateway.json        the Ed25519 key whose did:key is each upgraded grain's author
device-ID.json      a device's keys
order-ID.json       the passwords of a change of link, until the board has answered
master.json         with subjects/, the keys of personal data
destroyed/          an empty file for each such key that an erasure has destroyed
broker.json         the embedded broker's certificate, which boards pin
broker_*.json       its two logins that are no device's
http.json           the HTTP token
chain.json          how far the audit chain has come
"""

import hmac
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from ..oms.did import SigningKey
from ..oms.errors import GrainwireError
from .files import damaged_file, read_versioned, write_versioned

PUT_BACK = (
    "put it back from your copy of the keys. If it is gone for good, use"
    " `grainwire repair --forget-keys`"
)


def key_bytes(text: str, path: Path) -> bytes:
    with suppress(ValueError, TypeError):
        if len(key := bytes.fromhex(text)) == 32:
            return key
    raise damaged_file(path)


class DeviceKey:
    """One of a device's keys, and those derived from it: one for each use."""

    def __init__(self, number: int, secret: bytes) -> None:
        self.number = number
        self.secret = secret
        self.frame = self._derive(b"grainlet frame")
        self.ack = self._derive(b"grainlet ack")
        self.orders = self._derive(b"grainlet orders")
        self.dtls = self._derive(b"grainlet dtls")
        self.password = self._derive(b"grainlet login")[:16].hex()

    def _derive(self, label: bytes) -> bytes:
        return hmac.digest(self.secret, label, "sha256")


class Signer(Protocol):
    """The key that a store signs with."""

    @property
    def gateway(self) -> SigningKey: ...

    @property
    def gateway_did(self) -> str:
        return self.gateway.did


def signing_key(seed: bytes) -> SigningKey:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return SigningKey(Ed25519PrivateKey.from_private_bytes(seed))


class Keys(Signer):
    def __init__(
        self, folder: Path, fits: Callable[[str | None], bool] = lambda _did: True
    ) -> None:
        """`fits` says whether the store is this DID's. Given None, whether it is nobody's yet."""
        self.folder = folder
        self._fits = fits

    @cached_property
    def gateway(self) -> SigningKey:
        if not self._fits((key := self.gateway_as_found()).did):
            path = self.folder / "gateway.json"
            raise GrainwireError(f"{path} is not the key that signed this store: {PUT_BACK}")
        return key

    def gateway_as_found(self) -> SigningKey:
        if not self.has("gateway") and not self._fits(None):
            raise GrainwireError(f"{self.folder / 'gateway.json'} is missing: {PUT_BACK}")
        return signing_key(self.secret("gateway"))

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.json").exists()

    def secret(self, name: str) -> bytes:
        """32 random bytes, which are made at the first call."""
        return key_bytes(self.once(name, os.urandom(32).hex()), self.folder / f"{name}.json")

    def once(self, name: str, fresh: str) -> str:
        """The secret of this name. The first caller's `fresh` becomes it."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            with suppress(FileExistsError):
                write_versioned(path, {"secret": fresh}, replace=False)
        return str(read_versioned(path, "secret"))

    def of_device(self, device: bytes) -> list[DeviceKey]:
        """The keys that still count, newest first."""
        path = self._path(device)
        try:
            kept = (read_versioned(path, "keys") or {}).items()
            keys = [DeviceKey(int(number), key_bytes(secret, path)) for number, secret in kept]
        except (ValueError, AttributeError):
            raise damaged_file(path) from None
        return sorted(keys, key=lambda key: -key.number)

    def save(self, device: bytes, keys: list[DeviceKey]) -> None:
        write_versioned(self._path(device), {"keys": {k.number: k.secret.hex() for k in keys}})

    def destroy(self, device: bytes) -> None:
        self._path(device).unlink(missing_ok=True)

    def hold(self, order: str, secrets: dict[str, str]) -> None:
        """Passwords that wait for a board, until `release`."""
        write_versioned(self._held_path(order), {"secrets": secrets})

    def held(self, order: str) -> dict[str, str]:
        return dict(read_versioned(self._held_path(order), "secrets") or {})

    def release(self, order: str) -> None:
        self._held_path(order).unlink(missing_ok=True)

    def release_all(self) -> None:
        for path in self.folder.glob("order-*.json"):
            path.unlink()

    def _held_path(self, order: str) -> Path:
        return self.folder / f"order-{order}.json"

    def _path(self, device: bytes) -> Path:
        return self.folder / f"device-{device.hex()}.json"
