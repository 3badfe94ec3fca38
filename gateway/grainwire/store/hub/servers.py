"""Data servers: other PostgreSQL servers that hold gateways' shares, behind postgres_fdw."""

import re
from contextlib import closing

from ...oms.errors import GrainwireError, brief
from .connection import HubDatabase
from .folder import HubFolder
from .migration import FRONT, SCHEMA_LOCK, prepare
from .url import HubUrl

_NAME = re.compile("[a-z][a-z0-9_]{0,39}")
_LOGIN = ("user", "password")
_TUNING = {"batch_size": "64", "fetch_size": "500", "async_capable": "true"}


def add_server(hub: HubFolder, name: str, url: HubUrl) -> None:
    """Gateways that join from now on may be placed there. Doing it again updates the server."""
    if not _NAME.fullmatch(name):
        raise GrainwireError(f"{brief(name)} cannot name a server: use a to z, digits and _")
    if not all(url.parameters.get(part) for part in ("host", "dbname", *_LOGIN)):
        raise GrainwireError(
            "a data server's URL needs its host, database, user and password:"
            " the hub logs in with them"
        )
    hub.members.require_owner()
    database, hub_id = hub.database, hub.database.setting("id")
    with closing(HubDatabase(url)) as data:
        prepare(data, create=True)
        has_pgvector = data.one("SELECT to_regtype('vector') IS NOT NULL")
        with data.transaction():
            data.lock(SCHEMA_LOCK)
            is_used = data.one("SELECT count(*) > 1 FROM gateways") or data.setting("id") == hub_id
            if is_used or data.setting(FRONT) not in (None, f"{hub_id} {name}"):
                raise GrainwireError(f"{url} is a hub, or is a data server already")
            data.set(FRONT, f"{hub_id} {name}")
    server = f"grainwire_{name}"
    with database.transaction():
        database.lock(SCHEMA_LOCK)
        database.run("CREATE EXTENSION IF NOT EXISTS postgres_fdw SCHEMA public")
        place = {k: v for k, v in url.parameters.items() if k not in _LOGIN} | _TUNING
        if has_pgvector:  # then it ranks its own vectors
            place["extensions"] = "vector"
        sql = "SELECT srvoptions FROM pg_foreign_server WHERE srvname = $1"
        if known := database.one(sql, (server,)):
            dropped = ", ".join(f"DROP {database.name(o.partition('=')[0])}" for o in known)
            database.run(f"ALTER SERVER {server} OPTIONS ({dropped})")
            database.run(f"DROP USER MAPPING FOR PUBLIC SERVER {server}")
        else:
            database.run(f"""
                CREATE SERVER {server} FOREIGN DATA WRAPPER postgres_fdw;
                GRANT USAGE ON FOREIGN SERVER {server} TO {hub.members.owner()};
                CREATE FOREIGN TABLE grainwire_servers.{database.name(name)} (number int)
                SERVER {server} OPTIONS (schema_name 'grainwire', table_name 'shares');
                GRANT INSERT ON grainwire_servers.{database.name(name)} TO {hub.members.owner()}
            """)
        # Only the server's owner can read this login, or point another foreign table at it.
        login = {part: url.parameters[part] for part in _LOGIN}
        database.run(f"ALTER SERVER {server} OPTIONS ({_options(database, place)})")
        database.attempt(
            "SET LOCAL log_statement = 'none'; SET LOCAL log_min_error_statement = 'panic'"
        )
        database.run(
            f"CREATE USER MAPPING FOR PUBLIC SERVER {server} OPTIONS ({_options(database, login)})"
        )
        database.all(f"SELECT FROM grainwire_servers.{database.name(name)} LIMIT 1")


def _options(database: HubDatabase, options: dict[str, str]) -> str:
    return ", ".join(f"{database.name(k)} {database.literal(v)}" for k, v in options.items())
