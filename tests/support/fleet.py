"""A hub in a database of its own, and gateways that replicate to it, each as its own role."""

import contextlib
import hashlib
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from grainwire import Store
from grainwire.fleet.passes import Replication, enlist
from grainwire.store.opening import open_hub
from grainwire.store.sqlite.backup import back_up, restore
from postgres import Postgres

from .desk import DEVICE, Desk
from .needs import program


class Station:
    """A gateway with a board of its own, named after it, and the desk's `boiler` besides."""

    def __init__(self, fleet, name, server=None):
        self.name = name
        self.data = fleet.path / name
        self.device = hashlib.sha256(name.encode()).digest()[:8]
        self.desk = Desk(self.data)
        self.desk.enrol(f"{name}-board", self.device)
        self.folder = self.desk.folder
        self.store = Store.over(self.folder)
        self.key = self.folder.keys.gateway
        self.member = fleet.hub.members.add(name, None, server=server)
        fleet.hub.members.set_password(self.member.role, "gateway-secret")
        self.url = fleet.url_as(self.member.role, "gateway-secret")

    def count(self, first, end, *, shared=False):
        for start in range(first, end, 200):
            self.desk.count(start, min(end, start + 200), device=DEVICE if shared else self.device)

    def seal(self):
        self.folder.segments.compact()

    def sync(self, robots=None, **options):
        enlist(self.folder, robots)
        with open_hub(self.url) as hub:
            return Replication(self.folder, hub).run(**options)

    def back_up(self):
        back_up(self.folder, path := self.data.with_suffix(".backup"))
        return path

    def restore(self, path):
        self.folder.close()
        restore(self.data, path, input)
        self.reopen()

    def reopen(self):
        self.folder = self.desk.folder = type(self.folder)(self.data)
        self.store = Store.over(self.folder)
        self.desk.restart()

    def sql(self, statement, values=None):
        return run_sql(self.url, statement, values)


class Fleet:
    def __init__(self, postgres, path):
        self.postgres = postgres
        self.path = path
        self.url = postgres.new_database()
        self._cleanup = contextlib.ExitStack()
        self._hub = None

    @property
    def hub(self):
        """As its owner. The first use makes the schema."""
        self._hub = self._hub or self._cleanup.enter_context(open_hub(self.url))
        return self._hub

    @property
    def store(self):
        return Store.over(self.hub)

    def url_as(self, role, password):
        return f"postgresql://{role}:{password}@{self.url.partition('@')[2]}"

    def gateway(self, name, **options):
        station = Station(self, name, **options)
        self._cleanup.callback(lambda: station.folder.close())
        return station

    def sql(self, statement, values=None):
        return run_sql(self.url, statement, values)

    def faults(self):
        return list(self.hub.faults(lambda _count: None))

    def values(self, **filters):
        """Of the hub's readings. The SQL view and the count must agree with the query."""
        found = self.store.query(limit=100_000, observer_id="n", **filters)
        values = [int(result["grain"]["object"]) for result in found["results"]]
        assert found["total"] == len(values)
        if not filters:
            rows = self.sql("SELECT value FROM grainwire.readings WHERE sensor = 'n'")
            assert sorted(value for (value,) in rows) == sorted(values)
        return values

    def close(self):
        self._cleanup.close()
        self.postgres.run(f"DROP DATABASE {self.url.rpartition('/')[2]} WITH (FORCE)")


def postgres_server():
    return Postgres(Path(program("postgres")), fsync="off", shared_buffers="32MB")


def run_sql(url, statement, values=None):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else cursor.rowcount


def assert_confined(station, other):
    """Every way of writing another's rows: through the parents, its share, and one's own share."""
    own, theirs = station.member.schema, other.member.schema
    forbidden = [
        f"DELETE FROM {theirs}.segments_2026_01",
        f"DELETE FROM {own}.audit",
        f"CREATE TABLE {own}.extra (id int)",
        f"SET ROLE {other.member.role}",
        "UPDATE grainwire.gateways SET role = NULL",
        "UPDATE grainwire.settings SET value = '9'",
        "DELETE FROM grainwire.shapes",
        "UPDATE grainwire.shapes SET unit = 'x'",
        "SELECT * FROM grainwire_keys.hub",
        "SELECT grainwire.make_share(99, NULL)",
    ]
    shared = ["progress", "periods", "audit", "absences", "segments", "address_chunks"]
    shared += ["grains", "memories"]
    for table in (f"{schema}.{name}" for schema in ("grainwire", theirs) for name in shared):
        forbidden += [f"DELETE FROM {table}", f"UPDATE {table} SET gateway = gateway"]
        forbidden += [f"INSERT INTO {table} SELECT * FROM {table}", f"TRUNCATE {table}"]
    with psycopg.connect(station.url, autocommit=True) as connection:
        for statement in forbidden:
            with pytest.raises((errors.InsufficientPrivilege, errors.UndefinedTable)):
                connection.execute(statement)
        for name in ("audit", "segments", "grains", "address_chunks"):
            copied = f"SELECT * FROM grainwire.{name} WHERE gateway = {other.member.id}"
            for statement in (
                f"INSERT INTO {own}.{name} {copied}",
                f"UPDATE {own}.{name} SET gateway = {other.member.id}",
            ):
                with pytest.raises((errors.CheckViolation, errors.InsufficientPrivilege)):
                    connection.execute(statement)
