import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from grainwire import GrainError, SigningKey, Store, address, decode, encode
from support.desk import Desk
from support.memories import addresses, denied, fact, fields
from support.needs import ROOT


def test_the_operations(store):
    blob = fact()
    first = store.put(blob)
    assert first == address(blob) == store.put(blob)
    assert (store.get(first), store.get_blob(first)) == (decode(blob), blob)
    assert store.get_batch([first, "0" * 64]) == [decode(blob), None]
    with denied("ERR_TOO_SHORT"):
        store.put_batch([fact(), b"\x01"])
    assert store.query()["total"] == 1
    store.delete(first)
    assert not store.exists(first)
    with denied("ERR_HASH_LENGTH"):
        store.get("abc")


@pytest.mark.parametrize(
    "form", [{"cbor": True}, {"compress": True}, {"cbor": True, "compress": True}]
)
def test_cbor_and_zstd_payloads(store, form):
    given = fields(object="oil spill " * 100, unknown_field={"kept": [1, 2.5]})
    assert store.get(store.put(encode(given, **form))) == given
    assert store.search("spill")["total"] == 1


def test_a_domain_type_is_stored(store):
    given = {"type": "acme:weld", "created_at": 5000, "seam": 3}
    stored = store.put(encode(given, type_byte=0xF1))
    assert addresses(store.query(type="acme:weld")) == [stored] and store.get(stored) == given


@pytest.mark.parametrize("private", [{}, {"user_id": "ann"}])
def test_filters(store, private):
    wanted = {"namespace": "lab", "subject": "s", "relation": "r", "object": "o"}
    wanted |= {"observer_id": "eye", "frame_id": "world", "sync_group": "g"}
    seen = {"type": "observation", "observer_type": "camera", "created_at": 5000}
    hit = store.put(encode(seen | wanted | private | {"structural_tags": ["a", "b"]}))
    store.put(fact())
    wanted |= {"type": "observation", "tags": ["a", "b"], "until": 5001} | private
    for name, value in wanted.items():
        assert addresses(store.query(**{name: value})) == [hit], name
    assert (
        store.query(tags=["a", "c"])["total"] == store.query(since=5001, until=6000)["total"] == 0
    )


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_cursors_run_through_grains_and_readings(site, order):
    Desk(site.data).count(0, 20)
    with Store(site.data) as store:
        store.put_batch(fact(object=str(n), created_at=1768471199005) for n in range(7))
        found, cursor = [], None
        while True:
            page = store.query(limit=4, cursor=cursor, order=order)
            found += addresses(page)
            assert page["total"] == 27
            if not (cursor := page["next_cursor"]):
                break
        assert found == addresses(store.query(order=order)) and len(set(found)) == 27


def test_search_takes_its_text_as_text(store):
    spill = store.put(fact(object="Oil spill at the café"))
    store.put(fact(object="oil can"))
    for text in ("spill oil", "CAFE", '"spill" (oil*'):
        assert addresses(store.search(text)) == [spill]
    assert store.search("spill")["results"][0]["matched_fields"] == ["object"]
    assert store.search("oil OR nothing")["total"] == 0


def test_history_provenance_and_as_of(store):
    first = store.put(fact())
    time.sleep(0.003)
    then = time.time_ns() // 1_000_000
    time.sleep(0.003)
    second = store.supersede(first, fact(derived_from=[first, "0" * 64]))
    assert addresses(store.query()) == [second]
    assert addresses(store.query(as_of=then)) == [first]
    assert store.history(first) == store.history(second) == [first, second]
    assert store.provenance(second) == {second: [first, "0" * 64], first: [], "0" * 64: None}


def test_of_racing_supersessions_one_wins(site, store):
    old = store.put(fact())

    def attempt(blob):
        with Store(site.data) as own:
            try:
                return own.supersede(old, blob)
            except GrainError:
                return None

    with ThreadPoolExecutor(6) as pool:
        (winner,) = filter(None, pool.map(attempt, [fact() for _ in range(6)]))
    assert addresses(store.query(superseded=True)) == [old, winner]


def test_a_reading_can_be_superseded_and_deleted(site):
    Desk(site.data).count(0, 5)
    with Store(site.data) as store:
        readings = addresses(store.query())
        corrected = store.supersede(readings[1], fact())
        store.delete(readings[3])
        assert addresses(store.query()) == [*readings[::2], corrected]
    assert "whole" in site.cli("verify")


def test_the_robotics_examples(store):
    path = ROOT.parent / "shared" / "reference" / "oms-for-robotics.txt"
    if not path.exists():
        pytest.skip("the outside text ../shared/reference/oms-for-robotics.txt is not here")
    text = re.sub(r"did:key:\w+\.\.\.", SigningKey.generate().did, path.read_text())
    text = re.sub(r"<hash-of-[\w-]+>|[0-9a-f]{8}\.\.\.", "ab" * 32, text)
    examples, end = [], 0
    for brace in re.finditer(r"^\{$", text, re.M):
        if brace.start() >= end:
            example, end = json.JSONDecoder().raw_decode(text, brace.start())
            examples.append(example)
    assert len(examples) >= 10
    for example in examples:
        grain = example if "type" in example else fields(content_refs=[example])
        assert store.get(store.put(encode(grain))) == grain
