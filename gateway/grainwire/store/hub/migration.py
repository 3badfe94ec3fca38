"""Making a hub in an empty database, and bringing an older one up to date."""

import os

from ..database import StoreError
from .connection import HubDatabase
from .keys import HubKeys, signing_key
from .schema import MIGRATIONS

HUB = 0  # the number of the hub's own share
SCHEMA_LOCK = -1
FRONT = "front"  # a data server's setting: the id of the hub that it serves


def prepare(database: HubDatabase, *, create: bool) -> None:
    version = _version(database)
    if version == 0 and not create:
        raise StoreError(f"{database.path} holds no hub yet: `grainwire sync` makes one")
    if 0 < version < len(MIGRATIONS) and not HubKeys(database).is_owner:
        raise StoreError(
            f"the hub {database.path} is from an older grainwire:"
            " its owner upgrades it by running `grainwire hub status`"
        )
    if version < len(MIGRATIONS):
        with database.transaction():
            database.lock(SCHEMA_LOCK)  # two first syncs may come at once
            _migrate(database, _version(database))


def _migrate(database: HubDatabase, version: int) -> None:
    if version == len(MIGRATIONS):
        return
    # Without pgvector all works but the search by meaning.
    database.attempt("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    for step in MIGRATIONS[version:]:
        database.run(step)
    database.set("version", len(MIGRATIONS))
    if version == 0:
        secret = os.urandom(32)
        database.set("id", os.urandom(4).hex())
        database.run("INSERT INTO grainwire_keys.hub VALUES ($1)", (secret,))
        sql = "INSERT INTO gateways (id, name, did) VALUES ($1, 'hub', $2)"
        database.run(sql, (HUB, signing_key(secret).did))
        database.run("SELECT make_share($1, NULL)", (HUB,))


def _version(database: HubDatabase) -> int:
    found = database.all(
        "SELECT has_schema_privilege(n.oid, 'USAGE'), EXISTS (SELECT FROM pg_proc"
        " WHERE pronamespace = n.oid AND proname = 'make_share')"
        " FROM pg_namespace n WHERE nspname = 'grainwire'"
    )
    if not found:
        return 0
    usable, ours = found[0]
    if not ours:
        raise StoreError(f"{database.path} has another program's schema named grainwire")
    if not usable:
        raise StoreError(
            f"{database.path} is not let into this hub: its owner runs `grainwire hub add`"
        )
    version = int(database.one("SELECT value FROM grainwire.settings WHERE name = 'version'"))
    if version > len(MIGRATIONS):
        raise StoreError(
            f"the hub {database.path} has version {version}, from a newer grainwire: upgrade"
        )
    return version
