"""A gateway's role reaches its own share and nothing else, and `verify` finds what differs."""

import psycopg
import pytest

from grainwire import Store
from grainwire.fleet.passes import Replication
from grainwire.oms.errors import GrainwireError
from grainwire.store.opening import open_hub
from grainwire.store.postgres.administration import _OWN_ROWS
from support.fleet import assert_confined, run_sql
from support.memories import addresses, fact


def fill(station):
    station.count(0, 10)
    station.seal()
    station.count(10, 12)
    old = station.store.put(fact(structural_tags=["t"]))
    station.store.supersede(old, fact(derived_from=[old]))
    station.store.put(fact(user_id="ann"))
    station.store.delete(station.store.put(fact()))
    station.sync()


def test_a_role_cannot_write_or_erase_as_another(fleet, north, south):
    for station in (north, south):
        fill(station)
    assert_confined(south, north)
    tables = [f"grainwire.{name}" for name in _OWN_ROWS if name != "shapes"]
    for table in (*tables, "grainwire_keys.subjects"):
        assert south.sql(f"UPDATE {table} SET gateway = gateway WHERE gateway <> 2") == 0
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        south.sql("UPDATE grainwire.devices SET gateway = 1, id = 'x' WHERE name = 'boiler'")
    assert south.sql("SELECT gateway FROM grainwire_keys.subjects") == [(2,)]
    with Store(south.url) as store, pytest.raises(GrainwireError, match="only the hub's owner"):
        store.put(fact())
    assert len(fleet.values()) == 24 and not fleet.faults()


def test_a_role_serves_one_key(fleet, north, south):
    north.sync()
    for folder, url in ((south.folder, north.url), (north.folder, south.url)):
        with open_hub(url) as hub, pytest.raises(GrainwireError, match="a role of its own"):
            Replication(folder, hub)
    south.sync()


def test_a_copy_with_other_bytes_hides_nothing(fleet, north, south):
    held = south.store.put(fact())
    south.sync()
    north.store.put(fact(object="other"))
    north.sync()
    north.sql("UPDATE grainwire_1.grains SET address = %s, is_source = 1", [bytes.fromhex(held)])
    assert fleet.store.get(held) == south.store.get(held)
    assert addresses(fleet.store.query()) == [held] and fleet.faults()[0].startswith("north: ")


def test_a_reader_sees_readings_but_no_personal_data(fleet, north):
    fill(north)
    role = f"grafana_{fleet.hub.database.setting('id')}"
    fleet.hub.members.add_reader(role)
    fleet.hub.members.set_password(role, "reader-secret")
    url = fleet.url_as(role, "reader-secret")
    assert run_sql(url, "SELECT count(*) FROM grainwire.readings") == [(12,)]
    with open_hub(url) as hub:
        assert Store.over(hub).query(type="fact")["total"] == 1
        with pytest.raises(GrainwireError, match="is no gateway's role"):
            Replication(north.folder, hub)


def test_an_owner_that_is_no_superuser_needs_no_roles_and_no_pgvector(fleet, north):
    role = f"plain_{fleet.hub.database.setting('id')}"
    fleet.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'plain-secret'")
    fleet.sql(f"CREATE DATABASE {role} OWNER {role}")
    url = fleet.url_as(role, "plain-secret").rpartition("/")[0] + f"/{role}"
    fill(north)
    with open_hub(url) as hub:
        replication = Replication(north.folder, hub)
        assert replication.run().readings == 12 and replication.member.role is None
        assert Store.over(hub).query() == north.store.query()
    assert run_sql(url, "SELECT extname FROM pg_extension") == [("plpgsql",)]


DAMAGE = {
    "DELETE FROM audit WHERE seq = 4": "before 5 is missing",
    "UPDATE audit SET detail = 'x' WHERE seq = 2": "changed or moved",
    "DELETE FROM audit WHERE seq > 8": "signed head",
    "UPDATE audit SET signature = hash || hash WHERE seq = 1": "not signed",
    "UPDATE audit SET origin = NULL": "filed under another grain",
    "DELETE FROM segments WHERE seal IS NOT NULL": "segment 1 is missing",
    "UPDATE segments SET salt = 'x' WHERE seal IS NOT NULL": "does not match its seal",
    "UPDATE segments SET hidden = '{10}' WHERE seal IS NULL": "does not match its seal",
    "UPDATE segments SET cells[1] = replace(cells[1], '7', '8')": "columns do not match",
    "INSERT INTO grainwire_1.segments SELECT * FROM segments": "here twice",
    "DELETE FROM address_chunks": "address index",
    "UPDATE shapes SET observer_id = 'other'": "another sensor",
    "UPDATE devices SET name = 'other'": "another device",
    "DELETE FROM grains WHERE tags IS NOT NULL": "is missing",
    "UPDATE absences SET signature = 'x'": "nobody has signed",
    "UPDATE grains SET blob = blob || 'x'": "not what the audit chain recorded",
    "UPDATE grains SET state = NULL, successor = NULL, ended_ms = NULL": "the state of",
    "UPDATE grains SET subject = 'other'": "its indexes",
    "UPDATE grains SET doubled = true": "its indexes",
}


def test_verify_names_the_gateway_and_the_damage(fleet, north, south):
    fill(north)
    south.sync()
    database = fleet.hub.database
    for statement, words in DAMAGE.items():
        with database.transaction():
            database.run(f"SAVEPOINT whole; {statement}")
            found = fleet.faults()
            database.run("ROLLBACK TO whole")
        assert any(fault.startswith("north: ") and words in fault for fault in found), statement
    assert not fleet.faults()


def test_readings_that_claim_another_gateways_key_are_not_served(fleet, north, south):
    south.count(0, 3)
    south.sync()
    dids = [south.key.did, north.key.did]
    south.sql("UPDATE grainwire_2.segments SET stamp = replace(stamp, %s, %s)", dids)
    assert list(fleet.store.blobs()) == [] and fleet.faults()[0].startswith("south: segment")
