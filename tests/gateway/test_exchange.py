import hashlib
import io
import json
import re
import resource
import struct

import areev
import msgpack
import pytest
import zstandard

from grainwire import GrainwireError, SigningKey, Store, address
from grainwire.exchange import importing
from support.desk import Desk
from support.memories import addresses, fact, guarded
from support.needs import shared_data
from support.site import Site

OWNER = SigningKey.generate()


@pytest.fixture
def other(site):
    made = Site(site.path)
    made.data = site.path / "other"
    return made


def contents(site):
    with Store(site.data) as store:
        found = addresses(store.query(superseded=True, limit=1000))
        found += [a for grain in found for a in store.provenance(grain)]
        return {a: (store.get_blob(a), store.state(a)) for a in found}, store.query()["total"]


def container(grains, manifest=None):
    """Built from the specification alone."""
    offsets, at = b"", 16 + 4 * len(grains)
    for grain in grains:
        offsets += struct.pack(">I", at)
        at += len(grain)
    head = b"MG\x01" + struct.pack(">BIBB6x", 0x10 if manifest else 0, len(grains), 1, 0)
    body = head + offsets + b"".join(grains) + (msgpack.packb(manifest) if manifest else b"")
    return body + hashlib.sha256(body).digest()


def check(data):
    return importing.check(io.BytesIO(data), {}, lambda _count: None)


@pytest.mark.parametrize("options", [(), ("--uncompressed",)])
def test_a_round_trip_keeps_grains_and_states(site, other, options):
    Desk(site.data).count(0, 30)
    with Store(site.data) as store:
        store.supersede(addresses(store.query())[3], fact())
        link = store.put(guarded("soft_locked", scope="lineage"))
        for _ in range(5):
            link = store.supersede(link, fact(), "better")
        old = store.put(guarded("delegated", authorized=[OWNER.did]))
        store.supersede(old, fact(OWNER, derived_from=[old]))
        held = store.put(guarded("hold", authorized=[OWNER.did]))
        store.lift_hold(held, fact(OWNER, derived_from=[held]))
        store.contradict(held)
        store.set_status(store.put(fact(user_id="ann")), "verified")
        store.delete(store.supersede(store.put(fact()), fact()))
    site.cli("export", "all.mg", *options)
    did = site.cli("key", "did").strip()
    assert did in other.cli("verify", "all.mg", "--did", did) and not other.data.exists()
    other.cli("import", "all.mg")
    assert contents(other) == contents(site)
    for target in (other, site):
        assert "imported 0 " in target.cli("import", "all.mg")
        assert "whole" in target.cli("verify")
    assert contents(other) == contents(site)
    assert other.cli("query", "--device", "boiler") == site.cli("query", "--device", "boiler")


def test_an_export_follows_the_layout_and_the_filters(site, store):
    grains = [fact(namespace="lab") for _ in range(3)]
    store.put_batch([*grains, fact()])
    site.cli("export", "lab.mg", "--namespace", "lab", "--limit", 2, "--uncompressed")
    data = (site.path / "lab.mg").read_bytes()
    assert data[:3] + data[4:-32].partition(grains[1])[0] + grains[1] == (
        b"MG\x01" + container(grains[:2])[4:-32]
    )
    assert hashlib.sha256(data[:-32]).digest() == data[-32:]
    assert "exists" in site.refusal("export", "lab.mg")
    assert ".mgb" in site.refusal("export", "lab.zip")


@pytest.mark.parametrize("options", [(), ("--uncompressed",)])
def test_every_changed_or_missing_byte_is_found(site, other, store, options):
    store.supersede(store.put_batch(fact() for _ in range(20))[0], fact())
    site.cli("export", "all.mg", *options)
    data = (site.path / "all.mg").read_bytes()
    for at in range(len(data)):
        for wrong in (data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], data[:at]):
            with pytest.raises(GrainwireError):
                check(wrong)
    at = 700 if options else 120
    forged = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 : -32]
    (site.path / "bad.mg").write_bytes(forged + hashlib.sha256(forged).digest())
    first, last = re.search(r"bytes (\d+) to (\d+)", other.refusal("import", "bad.mg")).groups()
    assert int(first) <= at <= int(last) < int(first) + 1024 and other.grains() == []


def test_a_manifest_cannot_unlock_a_grain(site, store):
    locked, new = guarded("locked"), fact()
    for state in ({"sb": address(new)}, {"sb": "0" * 64}, {"svt": 5}, {"vstatus": "retracted"}):
        (site.path / "a.mg").write_bytes(container([locked, new], {address(locked): state}))
        result = site.run("import", "a.mg")
        assert result.returncode and "ERR_INVALIDATION_DENIED" in result.stderr
        assert store.query()["total"] == 2
    assert site.cli("audit").count('"refusal"') == 4
    assert "nobody" in site.refusal("verify", "a.mg", "--did", OWNER.did)


def test_streams(site, other, store):
    grains = [fact(), fact(OWNER)]
    store.put_batch(grains)
    site.cli("export", "a.mgs")
    framed = b"".join(struct.pack(">I", len(grain)) + grain for grain in grains)
    assert (site.path / "a.mgs").read_bytes() == framed + bytes(4)
    (site.path / "cut.mgs").write_bytes(framed)
    assert "cut short in grain 2" in other.refusal("import", "cut.mgs") and other.grains() == []
    other.cli("import", "a.mgs")
    assert contents(other) == contents(site)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))


def test_oversized_deep_and_highly_compressed_input_is_refused(site):
    zeros = zstandard.compress(bytes(1 << 28))
    big = fact(object="a" * 1_000_000)
    offsets = b"".join(struct.pack(">I", n * len(big)) for n in range(100))
    bomb = (
        b"MG\x01\x04" + struct.pack(">IBB6x", 100, 1, 1) + offsets + zstandard.compress(big * 100)
    )
    for data, reason in (
        (b"\x01\x04" + fact()[2:9] + zeros, "once inflated"),
        (bomb + hashlib.sha256(bomb).digest(), "1000 times"),
        (b"MG\x01\x00\xff\xff\xff\xff" + bytes(60), "too short"),
        (b"MG\x02" + bytes(60), "version 2"),
        (b"\x00\xff\xff\xff", "the limit"),
        (fact()[:9] + b"\x81\xa1a" * 100_000 + b"\x01", "deep|nest"),
    ):
        (site.path / "bad").write_bytes(data)
        assert re.search(reason, site.refusal("import", "bad", preexec_fn=cap_memory))


def test_areevs_bundles_both_ways(site, other, store):
    theirs = areev.Areev(str(site.path / "theirs.db"), ns="shared")
    old = theirs.add_fact("door", "is", "open")
    claim = {"subject": "door", "relation": "is", "object": "shut", "confidence": 0.9}
    new = theirs.supersede(old, "fact", json.dumps(claim))
    theirs.forget(lamp := theirs.add_fact("lamp", "is", "on"))
    theirs.bundle(str(site.path / "theirs.mgb"))
    assert f"{new} deviates" in site.run("import", "theirs.mgb").stderr
    assert store.history(old) == [old, new] and addresses(store.query(type="fact")) == [new]
    assert not store.exists(lamp)
    gate = store.put(fact(subject="gate", namespace="shared"))
    store.supersede(
        gate, fact(subject="gate", object="ajar", namespace="shared", derived_from=[gate])
    )
    store.put(fact(OWNER, subject="hatch", namespace="shared"))
    assert "left out 1 signed" in site.run("export", "ours.mgb").stderr
    fresh = areev.Areev(str(site.path / "fresh.db"), ns="shared")
    fresh.import_bundle(str(site.path / "ours.mgb"))
    recalled = {name: fresh.recall(name) for name in ("door", "gate")}
    assert new in recalled["door"] and '"open"' not in recalled["door"]
    assert "ajar" in recalled["gate"]
    other.cli("import", "ours.mgb")
    assert [grain["object"] for grain in other.grains("--type", "fact")] == ["ajar", "shut"]


def test_areevs_grains_import_with_their_bytes(site, other, store):
    vectors = [
        v for v in json.loads(shared_data("areev/vectors.json").read_text()) if "blob_hex" in v
    ]
    for number, vector in enumerate(vectors):
        (site.path / f"{number}.grain").write_bytes(bytes.fromhex(vector["blob_hex"]))
    site.cli("import", *site.path.glob("*.grain"), shared_data("areev/export.mgb"))
    assert all(store.get_blob(v["address"]).hex() == v["blob_hex"] for v in vectors)
    site.cli("export", "all.mg")
    other.cli("import", "all.mg")
    assert other.cli("query") == site.cli("query") and "whole" in site.cli("verify")
