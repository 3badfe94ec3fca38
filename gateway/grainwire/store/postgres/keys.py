"""The hub's own signing key, and the keys of personal data. Each role sees only what is its own."""

import hmac
import os
from collections.abc import Mapping
from functools import cached_property

import msgpack

from ...oms.did import SigningKey
from ..keys import Signer, signing_key
from ..vault import Vault, blind_index
from .connection import HubDatabase
from .copies import COPY, opened_copy

_SUBJECTS = "grainwire_keys.subjects"


def statement(what: str, *values: object) -> bytes:
    """What a gateway signs for data on the hub that its chain does not cover as it stands."""
    return b"grainwire hub " + bytes(msgpack.packb([what, *values]))


class HubKeys(Signer):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    @cached_property
    def secret(self) -> bytes:
        """Other roles cannot speak for the hub, so their exports get a key that is used once."""
        if not self._database.is_owner:
            return os.urandom(32)
        return bytes(self._database.one("SELECT secret FROM grainwire_keys.hub"))

    @cached_property
    def gateway(self) -> SigningKey:
        return signing_key(self.secret)


class HubVault(Vault):
    def __init__(self, database: HubDatabase, keys: HubKeys) -> None:
        self._database = database
        self._hub_keys = keys

    def key(self, key_id: str) -> bytes | None:
        sql = f"SELECT secret FROM {_SUBJECTS} WHERE key_id = $1"
        secret: bytes | None = self._database.one(sql, (key_id,))
        return secret

    def key_for(self, user_id: str | None, basis: str | None) -> str:
        scope = f"{blind_index(self._master, user_id)}-{blind_index(self._master, basis)}"
        sql = f"SELECT key_id FROM {_SUBJECTS} WHERE scope = $1 AND gateway = 0"
        if known := self._database.one(sql, (scope,)):
            return str(known)
        key_id = os.urandom(12).hex()
        sql = f"INSERT INTO {_SUBJECTS} VALUES ($1, 0, $2, $3)"
        self._database.run(sql, (key_id, scope, os.urandom(32)))
        return key_id

    def keys_of(self, *, user_id: str | None = None, basis: str | None = None) -> list[str]:
        """Each gateway has a blind index of its own, so the grains are read through."""
        name, value = ("user_id", user_id) if user_id is not None else ("processing_basis", basis)
        found = set()
        for columns in self._database.each(f"SELECT {COPY} FROM grains WHERE key_id IS NOT NULL"):
            copy = opened_copy(self, columns)
            if copy and name in copy.row.grain.fields and str(copy.row.grain.fields[name]) == value:
                found.add(str(copy.row.key_id))
        return sorted(found)

    def destroy(self, key_id: str) -> None:
        sql = f"UPDATE {_SUBJECTS} SET secret = NULL, scope = NULL WHERE key_id = $1"
        self._database.run(sql, (key_id,))

    def deposit(self, gateway: int, keys: Mapping[str, bytes | None]) -> None:
        """One that was destroyed here stays destroyed."""
        sql = f"INSERT INTO {_SUBJECTS} VALUES ($1, $2, NULL, $3) ON CONFLICT DO NOTHING"
        self._database.run_many(sql, [(key_id, gateway, key) for key_id, key in keys.items()])

    def deposited(self, gateway: int) -> dict[str, bool]:
        """For each of a gateway's keys, whether it still exists."""
        sql = f"SELECT key_id, secret IS NOT NULL FROM {_SUBJECTS} WHERE gateway = $1"
        return dict(self._database.all(sql, (gateway,)))

    @cached_property
    def _master(self) -> bytes:
        return hmac.digest(self._hub_keys.secret, b"blind index", "sha256")
