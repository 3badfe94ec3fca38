"""The audit chain, erasure, retention and backups."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from grainwire import SigningKey, Store, encode
from support import reference
from support.desk import Desk
from support.memories import addresses, consent, denied, fact, guarded
from support.site import wait_for


def every_byte(folder):
    return b"".join(p.name.encode() + p.read_bytes() for p in folder.rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("sql", "where"),
    [
        ("UPDATE audit SET time_ms = 1 WHERE seq = 3", "entry 3"),
        ("DELETE FROM audit WHERE seq = 3", "entries 3 to 3"),
        ("DELETE FROM audit WHERE seq = (SELECT max(seq) FROM audit)", "signed head"),
        (
            "UPDATE audit SET seq = -seq WHERE seq < 3;"
            " UPDATE audit SET seq = 3 + seq WHERE seq < 0",
            "moved",
        ),
        ("UPDATE audit SET signature = zeroblob(64)", "not signed"),
        ("UPDATE grains SET blob = CAST(replace(blob, 'door', 'doom') AS BLOB)", "grain 1"),
        ("UPDATE grains SET state = NULL, successor = NULL, ended_ms = NULL", "state of grain 1"),
        ("UPDATE grains SET subject = 'gate'", "indexes"),
        ("DELETE FROM grains WHERE id = 2", "grain 2 is missing"),
        ("UPDATE segments SET salt = zeroblob(16)", "segments row 1"),
        ("DELETE FROM segments", "segment 1 is missing"),
        ("UPDATE devices SET name = 'other'", "device d0d1"),
    ],
)
def test_a_change_to_history_is_found(site, readings, sql, where):
    with Store(site.data) as store:
        store.supersede(store.put(fact()), fact())
    with closing(sqlite3.connect(site.data / "grainwire.db")) as database:
        database.executescript(sql)
    result = site.run("verify")
    assert result.returncode == 1 and where in result.stdout


def test_erasure_reaches_every_file_and_backups(site, store):
    hers = store.put(fact(user_id="annabel", subject="quokka", structural_tags=["pii:wombat"]))
    derived = store.put(fact(derived_from=[hers], object="numbat"))
    kept = store.put(fact(user_id="bo"))
    assert addresses(store.search("quokka", user_id="annabel")) == [hers]
    site.cli("backup", "before.db")
    assert "in use" in site.refusal("restore", "before.db", "--overwrite")
    stored = every_byte(site.data) + (site.path / "before.db").read_bytes()
    assert not any(word in stored for word in (b"annabel", b"quokka", b"wombat", b"numbat"))
    assert site.cli("erase", "annabel") == "erased 2 grains\n"
    assert store.get_batch([hers, derived]) == [None, None]
    assert bytes.fromhex(hers) not in every_byte(site.data)
    store.close()
    site.cli("restore", "before.db", "--overwrite")
    with Store(site.data) as restored:
        assert addresses(restored.query()) == [kept]
    assert bytes.fromhex(hers) not in every_byte(site.data) and "whole" in site.cli("verify")


def test_a_hold_blocks_erasure_until_it_is_lifted(store):
    judge = SigningKey.generate()
    policy = {"mode": "hold", "authorized": [judge.did]}
    held, _ = store.put_batch(
        [fact(user_id="ann", invalidation_policy=policy), fact(user_id="ann")]
    )
    with denied():
        store.erase("ann")
    with denied():
        store.lift_hold(held, fact(derived_from=[held], author_did=judge.did))
    assert store.query(user_id="ann")["total"] == 2
    store.lift_hold(held, fact(judge, derived_from=[held]))
    assert store.erase("ann") == 3


def test_withdrawn_consent_cascades(site, store):
    given = store.put(consent())
    policy = {"mode": "consent_cascade"}
    based = store.put(fact(user_id="ann", processing_basis=given, invalidation_policy=policy))
    store.put(fact(derived_from=[based]))
    other = store.put(fact(user_id="ann"))
    withdrawal = store.put(consent(is_withdrawal=True, prior_consent=given))
    assert addresses(store.query(superseded=True)) == [given, other, withdrawal]
    with denied("ERR_SCHEMA"):
        store.put(fact(processing_basis=given))
    assert "whole" in site.cli("verify")


def test_presets(site, store):
    site.cli("preset", "gdpr")
    for blob in (fact(structural_tags=["pii:name"]), fact(user_id="ann")):
        with denied("ERR_SCHEMA"):
            store.put(blob)
    site.cli("preset", "sox")
    with denied():
        store.delete(store.put(fact(created_at=2**32 * 999)))
    assert "keeps" in site.refusal("prune", "--before", "now")


def test_retention_keeps_rollups_evidence_and_protected_grains(site, readings, store):
    cited = addresses(store.query())[7]
    young = store.put(fact(derived_from=[cited], created_at=2**32 * 999))
    locked, _ = store.put_batch([guarded("locked"), fact()])
    assert site.cli("retention", "apply") == "removed 0 grains\n"
    site.cli("retention", "set", "--type", "humidity", "--max-age", "1h")
    assert site.cli("retention", "apply") == "removed 0 grains\n"
    site.cli("retention", "set", "--max-age", "1h")
    assert site.cli("retention", "apply") == "removed 100 grains\n"
    assert addresses(store.query()) == [cited, locked, young]
    assert None not in store.provenance(young).values()
    rollup = json.loads(site.cli("retention", "rollups"))
    assert [rollup[name] for name in ("minimum", "maximum", "count")] == [0, 99, 99]
    assert rollup["mean"] == pytest.approx((4950 - 7) / 99) and "whole" in site.cli("verify")


def test_a_running_gateway_keeps_a_budget_and_is_backed_up(site):
    desk = Desk(site.data)
    for first in range(0, 3000, 300):
        desk.count(first, first + 300)
    desk.folder.segments.compact()
    desk.folder.close()
    site.cli("retention", "set", "--max-size", "30KB")
    gateway = site.gateway()
    wait_for(lambda: site.values() == list(range(2048, 3000)))
    site.cli("backup", "copy.db")
    assert "stop the gateway" in site.refusal("restore", "copy.db", "--overwrite")
    gateway.stop()
    (site.data / "grainwire.db").write_bytes(b"ruined" * 1000)
    (site.path / "cut.db").write_bytes((site.path / "copy.db").read_bytes()[:9000])
    assert "cut.db was not restored" in site.refusal("restore", "cut.db", "--overwrite")
    assert "--overwrite" in site.refusal("restore", "copy.db")
    site.cli("restore", "copy.db", "--overwrite")
    assert site.values() == list(range(2048, 3000)) and "whole" in site.cli("verify")
    shutil.rmtree(site.data)
    assert "keys" in site.refusal("restore", "copy.db")


def test_erasure_reaches_what_a_device_should_not_have_sent(site):
    desk = Desk(site.data)
    desk.send(0, [(None, 0, [fact(user_id="annabel")]), (None, 1, [b"other"])])
    desk.folder.close()
    assert b"annabel" in every_byte(site.data)
    site.cli("erase", "annabel")
    assert b"annabel" not in every_byte(site.data) and "whole" in site.cli("verify")
    assert len(site.cli("quarantine", "list", "--json").splitlines()) == 1


def test_a_wide_erasure_reaches_all_that_names_the_person(site, store):
    def event(**more):
        return encode({"type": "event", "content": "hello", "created_at": 1768471200000} | more)

    desk = Desk(site.data)
    badge, watch = (
        reference.definition("b", "badge"),
        reference.definition("w", "pulse", subject="quokka"),
    )
    desk.send(0, [(badge, 0, ["quokka"]), (badge, 1, ["bo"]), (watch, 2, [60]), (watch, 3, [61])])
    digest, _ = desk.folder.content.put([b"her portrait"])
    desk.folder.close()
    own = store.put(fact(user_id="quokka"))
    naming = store.put_batch(
        [
            event(subject="quokka"),  # with no relation and no object (OMS §28.4.4)
            fact(
                object="quokka",
                content_refs=[{"uri": f"cas://sha256:{digest}", "modality": "image"}],
            ),
            event(session_id="quokka"),
            event(run_id="quokka/7"),
            event(subject="quokka", user_id="bo"),
        ]
    )
    naming.append(store.put(fact(derived_from=naming[:1])))
    kept = store.put(event(session_id="quokkas"))
    listed = site.cli("erase", "quokka", "--everywhere", "--dry-run").splitlines()
    assert set(listed) == {own, *naming, "would erase 10 grains"}
    first, second = site.cli("erase", "quokka").splitlines()
    assert first == "erased 1 grains" and "9 other grains" in second and "--everywhere" in second
    assert site.cli("erase", "quokka", "--everywhere") == "erased 9 grains and 1 content files\n"
    assert store.query(superseded=True)["total"] == 2 and "whole" in site.cli("verify")
    assert store.query(type="observation")["results"][0]["grain"]["object"] == "bo"
    store.delete(kept)
    assert b"quokka" not in every_byte(site.data) and b"portrait" not in every_byte(site.data)
