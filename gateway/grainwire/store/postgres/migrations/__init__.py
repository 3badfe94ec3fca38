"""Opening a hub: making one in an empty database, or upgrading an older one with its data servers.

The setting `schema` counts the steps that a hub has had. `version` is the oldest schema whose
programs may still use it, so a step that only adds leaves older gateways syncing, and a way back.
"""

import os
from contextlib import closing
from pathlib import Path

from ...database import StoreError, migration_steps, run_step
from ...keys import signing_key
from ..connection import HUB, SCHEMA_LOCK, UPGRADE_LOCK, HubDatabase, HubUrl

STEPS = migration_steps(Path(__file__).parent)
FRONT = "front"  # a data server's setting: the id of the hub that it serves
_OLDEST_SERVED = 1
_SERVERS = """
    SELECT relname, srvoptions, umoptions FROM pg_class c
    JOIN pg_foreign_table ON ftrelid = c.oid JOIN pg_foreign_server s ON s.oid = ftserver
    LEFT JOIN pg_user_mappings m ON srvid = s.oid AND umuser = 0
    WHERE relnamespace = 'grainwire_servers'::regnamespace ORDER BY relname
"""


def prepare(database: HubDatabase, *, create: bool) -> None:
    schema = _schema(database)
    if schema == 0 and not create:
        raise StoreError(f"{database.path} holds no hub yet: `grainwire sync` makes one")
    if 0 < schema < len(STEPS):
        if not database.is_owner:
            raise StoreError(
                f"the hub {database.path} is from an older grainwire:"
                " its owner upgrades it by running `grainwire hub status`"
            )
        _upgrade_data_servers(database)
    if schema < len(STEPS):
        with database.transaction():
            database.lock(UPGRADE_LOCK)
            database.lock(SCHEMA_LOCK)  # two first syncs may come at once
            _migrate(database, _schema(database))
    database.version = len(STEPS)
    database.check_version()


def _upgrade_data_servers(database: HubDatabase) -> None:
    """They go first, since the hub's older tables still fit their newer ones."""
    for name, place, login in database.all(_SERVERS):
        try:
            if not login:
                raise StoreError("only the user who ran `hub add-server` may read its login")
            options = dict(option.split("=", 1) for option in place + login)
            with closing(HubDatabase(HubUrl.of(options))) as data:
                prepare(data, create=False)
        except StoreError as error:
            raise StoreError(
                f"the hub {database.path} was not upgraded, since its data server {name} could not"
                f" be: {error}. Gateways of the older release go on syncing"
            ) from None


def _migrate(database: HubDatabase, schema: int) -> None:
    if schema >= len(STEPS):
        return
    # Without pgvector all works but the search by meaning.
    database.attempt("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    for step in STEPS[schema:]:
        run_step(database, step)
    database.set("schema", len(STEPS))
    database.set("version", _OLDEST_SERVED)
    if schema == 0:
        secret = os.urandom(32)
        database.set("id", os.urandom(4).hex())
        database.run("INSERT INTO grainwire_keys.hub VALUES ($1)", (secret,))
        sql = "INSERT INTO gateways (id, name, did) VALUES ($1, 'hub', $2)"
        database.run(sql, (HUB, signing_key(secret).did))
        database.run("SELECT make_share($1, NULL)", (HUB,))


def _schema(database: HubDatabase) -> int:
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
    sql = "SELECT max(value::int) FROM grainwire.settings WHERE name IN ('schema', 'version')"
    return int(database.one(sql))
