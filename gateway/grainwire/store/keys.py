"""The gateway's and the devices' secrets. They live apart from the database, a file each."""

import hmac
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ..oms.did import SigningKey
from .files import read_versioned, write_versioned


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
    return SigningKey(Ed25519PrivateKey.from_private_bytes(seed))


class Keys(Signer):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def gateway(self) -> SigningKey:
        return signing_key(bytes.fromhex(self.once("gateway", os.urandom(32).hex())))

    def once(self, name: str, fresh: str) -> str:
        """The secret of this name. The first caller's `fresh` becomes it."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            with suppress(FileExistsError):
                write_versioned(path, {"secret": fresh}, replace=False)
        return str(read_versioned(path, "secret"))

    def of_device(self, device: bytes) -> list[DeviceKey]:
        """The keys that still count, newest first."""
        kept = read_versioned(self._path(device), "keys") or {}
        keys = [DeviceKey(int(number), bytes.fromhex(secret)) for number, secret in kept.items()]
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

    def _held_path(self, order: str) -> Path:
        return self.folder / f"order-{order}.json"

    def _path(self, device: bytes) -> Path:
        return self.folder / f"device-{device.hex()}.json"
