"""The gateways of a fleet, the database role of each, and the servers that hold their shares."""

import re
from contextlib import closing
from typing import NamedTuple

from ...oms.errors import GrainwireError, brief
from ..devices import check_name
from .catalogue import SHAPE
from .connection import SCHEMA_LOCK, HubDatabase, HubUrl
from .migrations import FRONT, prepare

LONGEST_NAME = 40
_OWN_ROWS = (
    *("devices", "boots", "shapes", "labels", "reports", "handovers", "stays", "models"),
    "declared_ranges",
)
_SERVER_NAME = re.compile("[a-z][a-z0-9_]{0,39}")
_LOGIN = ("user", "password")
_TUNING = {"batch_size": "64", "fetch_size": "500", "async_capable": "true"}


class Member(NamedTuple):
    id: int
    name: str
    did: str | None  # None until its first sync
    role: str | None
    server: str | None  # the data server that holds its share

    @property
    def schema(self) -> str:
        return f"grainwire_{self.id}"


class Members:
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def all(self) -> list[Member]:
        """The hub's own share comes first."""
        return self._select("true")

    def named(self, name: str) -> Member | None:
        """By its name or its DID."""
        return next(iter(self._select("$1 IN (name, did)", name)), None)

    def join(self, did: str, name: str | None) -> Member:
        """The gateway with this key. The hub's owner may bring in a new one."""
        database = self._database
        if self._database.is_owner:
            return self.named(did) or self.add(name or f"gateway-{did[-8:]}", did)
        own = next(iter(self._select("role = current_user")), None)
        if own is None:
            raise GrainwireError(
                f"{database.path} is no gateway's role: the hub's owner runs `grainwire hub add`"
            )
        known = self.named(did)
        if known is None and own.did is None:
            database.run("SELECT claim($1)", (did,))
            known = self.named(did)
        if known is None or known.id != own.id:
            raise GrainwireError(
                f"{database.path} is the role of the gateway {own.name}, and this is"
                f" {known.name if known else 'another'}: each gateway needs a role of its own"
            )
        return known

    def add(
        self, name: str, did: str | None, role: str | None = None, server: str | None = None
    ) -> Member:
        """A gateway with its share, and with a role if this user may make one or names one."""
        check_name(name, "gateway", LONGEST_NAME)
        self.require_owner()
        database = self._database
        with database.transaction():
            database.lock(SCHEMA_LOCK)
            if known := (did and self.named(did)):
                return known
            if known := self.named(name):
                if known.did or not did:
                    raise GrainwireError(f"this hub has another gateway named {name}")
                database.run("UPDATE gateways SET did = $1 WHERE id = $2", (did, known.id))
                return known._replace(did=did)
            number = database.one("SELECT max(id) + 1 FROM gateways")
            member = Member(number, name, did, role or self._new_role(number), self._place(server))
            database.run("INSERT INTO gateways VALUES ($1, $2, $3, $4, $5)", member)
            database.run("SELECT make_share($1, $2)", (number, member.server))
            if member.role:
                self._let_write(member, member.role)
        return member

    def set_password(self, role: str, password: str | None) -> None:
        """None shuts the role out, and ends its sessions where the owner may."""
        self.require_owner()
        database = self._database
        if password is not None:
            verifier = database.literal(database.verifier(role, password))
            database.run(f"ALTER ROLE {database.name(role)} LOGIN PASSWORD {verifier}")
            return
        database.run(f"ALTER ROLE {database.name(role)} NOLOGIN PASSWORD NULL")
        with database.transaction():
            sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename ="
            database.attempt(f"{sql} {database.literal(role)}")

    def give_role(self, member: Member, role: str) -> None:
        """To a gateway that has none. A role serves one gateway."""
        database = self._database
        if member.role == role:
            return
        if member.role or self._select("role = $1", role):
            raise GrainwireError(f"{member.name} has a role already, or {role} has a gateway")
        with database.transaction():
            database.lock(SCHEMA_LOCK)
            database.run("UPDATE gateways SET role = $1 WHERE id = $2", (role, member.id))
            self._let_write(member, role)

    def add_reader(self, role: str) -> bool:
        """A role that reads all but personal data, such as Grafana's. True if it had to be made."""
        check_name(role, "role", LONGEST_NAME)
        self.require_owner()
        database = self._database
        with database.transaction():
            database.lock(SCHEMA_LOCK)
            if made := not database.one("SELECT 1 FROM pg_roles WHERE rolname = $1", (role,)):
                database.run(f"CREATE ROLE {database.name(role)}")
            self._let_read(role)
        return made

    def owner(self) -> str:
        """Quoted."""
        sql = "SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'grainwire'"
        return str(self._database.one(sql))

    def require_owner(self) -> None:
        if not self._database.is_owner:
            raise GrainwireError(
                f"only the hub's owner can do that, and {self._database.path} is not it"
            )

    def _new_role(self, number: int) -> str | None:
        role = f"grainwire_{self._database.setting('id')}_{number}"  # roles span databases
        return role if self._database.attempt(f"CREATE ROLE {role}") else None

    def _place(self, server: str | None) -> str | None:
        """By default, the data server with the fewest gateways, if there is any."""
        servers = self._database.all(
            "SELECT relname FROM pg_class WHERE relnamespace = 'grainwire_servers'::regnamespace"
            " ORDER BY (SELECT count(*) FROM gateways WHERE server = relname), relname"
        )
        if server is not None and (server,) not in servers:
            raise GrainwireError(f"this hub has no data server named {brief(server)}")
        return server or (servers[0][0] if servers else None)

    def _let_read(self, role: str) -> None:
        database, to, owner = self._database, self._database.name(role), self.owner()
        database.run(f"""
            GRANT USAGE ON SCHEMA grainwire, grainwire_keys TO {to};
            GRANT SELECT ON ALL TABLES IN SCHEMA grainwire TO {to};
            GRANT SELECT ON grainwire_keys.subjects TO {to};
            ALTER DEFAULT PRIVILEGES FOR ROLE {owner} IN SCHEMA grainwire
            GRANT SELECT ON TABLES TO {to}
        """)

    def _let_write(self, member: Member, role: str) -> None:
        """Its share alone, and there it can only add to its chain."""
        sql = "SELECT pg_has_role($1::name, nspowner, 'USAGE') FROM pg_namespace"
        if self._database.one(f"{sql} WHERE nspname = 'grainwire'", (role,)):
            raise GrainwireError(f"{role} has the rights of the hub's owner, so it confines nobody")
        self._let_read(role)
        to, share = self._database.name(role), member.schema
        self._database.run(f"""
            GRANT INSERT, UPDATE ON {", ".join(_OWN_ROWS)}, grainwire_keys.subjects TO {to};
            REVOKE INSERT, UPDATE ON shapes FROM {to};
            GRANT INSERT ({", ".join(SHAPE)}) ON shapes TO {to};
            GRANT USAGE ON SCHEMA {share} TO {to};
            GRANT SELECT, INSERT ON {share}.audit, {share}.periods TO {to};
            GRANT SELECT, UPDATE ON {share}.progress TO {to};
            GRANT SELECT, INSERT, UPDATE, DELETE
            ON {share}.segments, {share}.address_chunks, {share}.grains, {share}.absences,
            {share}.memories TO {to}
        """)

    def _select(self, where: str, *values: object) -> list[Member]:
        sql = f"SELECT {', '.join(Member._fields)} FROM gateways WHERE {where} ORDER BY id"
        return [Member(*row) for row in self._database.all(sql, values)]


def add_server(database: HubDatabase, name: str, url: HubUrl) -> None:
    """Another PostgreSQL server, behind postgres_fdw, for the shares of gateways that join later.

    Doing it again updates the server.
    """
    if not _SERVER_NAME.fullmatch(name):
        raise GrainwireError(f"{brief(name)} cannot name a server: use a to z, digits and _")
    if not all(url.parameters.get(part) for part in ("host", "dbname", *_LOGIN)):
        raise GrainwireError(
            "a data server's URL needs its host, database, user and password:"
            " the hub logs in with them"
        )
    (members := Members(database)).require_owner()
    hub_id = database.setting("id")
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
                GRANT USAGE ON FOREIGN SERVER {server} TO {members.owner()};
                CREATE FOREIGN TABLE grainwire_servers.{database.name(name)} (number int)
                SERVER {server} OPTIONS (schema_name 'grainwire', table_name 'shares');
                GRANT INSERT ON grainwire_servers.{database.name(name)} TO {members.owner()}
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
