"""One contract for both stores. The tests of protection are part of it."""

import threading

import pytest

from gateway.test_protection import *  # noqa: F403
from grainwire import GrainError, SigningKey, Store, address, encode
from grainwire.oms.errors import NotFoundError
from grainwire.store.filter import EXACT, STAMPED
from support.memories import addresses, consent, denied, fact, fields, guarded


@pytest.fixture(params=["folder", "hub"])
def store(request, tmp_path):
    place = tmp_path / "data" if request.param == "folder" else request.getfixturevalue("fleet").url
    with Store(place) as made:
        yield made
        assert list(made._storage.faults(lambda _count: None)) == []


def test_grains_come_back_as_they_were_put(store):
    key = SigningKey.generate()
    blobs = [fact(), fact(key), encode(fields(), cbor=True), encode(fields(), compress=True)]
    blobs.append(fact(object="x" * 900_000))
    held = store.put_batch(blobs + blobs)[:5]
    assert held == [address(blob) for blob in blobs] == addresses(store.query())
    assert [store.get_blob(one) for one in held] == blobs == list(store.blobs())
    assert store.get_batch([held[0], "0" * 64]) == [store.get(held[0]), None]
    assert store.state(held[1])["signer"] == key.did
    with pytest.raises(GrainError):
        store.put_batch([good := fact(), b"\x01rubbish, and more"])
    assert not store.exists(address(good))
    with denied("ERR_HASH_FORMAT"):
        store.get("' OR 1 = 1 --")
    with pytest.raises(NotFoundError):
        store.state("0" * 64)


def test_filters_and_pages(store):
    blobs = [
        fact(created_at=1000 + n // 4, subject=f"s{n % 3}", structural_tags=["a", f"t{n % 2}"])
        for n in range(12)
    ]
    held = store.put_batch(blobs)
    assert addresses(store.query(subject="s1", tags=["a", "t0"])) == [held[4], held[10]]
    assert addresses(store.query(type="belief", since=1001, until=1002)) == held[4:8]
    assert store.query(namespace="shared", until=10**30)["total"] == 12
    assert store.query(subject="' OR ''='")["total"] == store.query(type="goal")["total"] == 0
    for order, expected in (("oldest", held), ("newest", held[::-1])):
        seen, cursor = [], None
        for _ in range(3):
            page = store.query(limit=5, cursor=cursor, order=order)
            seen, cursor = seen + addresses(page), page["next_cursor"]
        assert (seen, cursor, page["total"]) == (expected, None, 12)


@pytest.mark.parametrize("name", EXACT[1:])
def test_each_filter_finds_its_grains_public_or_private(store, name):
    def having(text, **more):
        return fact(
            **{"context": {f"gw:{name}": text}} if name in STAMPED else {name: text}, **more
        )

    *wanted, _, _ = store.put_batch([having("a"), having("a", user_id="ann"), having("b"), fact()])
    found = store.query(**{name: "a"})
    assert (addresses(found), found["total"]) == (wanted, 2)


def test_search(store):
    spill, far, _ = store.put_batch(
        [
            fact(object="Oil spill, oil everywhere"),
            fact(object="a long note on the Café floor that names oil once, and a spill as well"),
            fact(object="oil"),
        ]
    )
    assert addresses(store.search("OIL spill")) == [spill, far]
    assert addresses(store.search("cafe")) == [far]
    page = store.search("oil", limit=2)
    assert (
        page["total"] == 3 and len(store.search("oil", cursor=page["next_cursor"])["results"]) == 1
    )
    assert (
        store.search("' & | ! ( \\")["total"] == store.search("oil", subject="roof")["total"] == 0
    )
    store.contradict(spill)
    assert addresses(store.search("spill")) == [far]


def test_history_and_states(store):
    first = store.put(fact())
    second = store.supersede(first, fact(derived_from=[first]), "it changed")
    third = store.supersede(second, fact(derived_from=[second]))
    assert store.history(second) == [first, second, third]
    assert store.provenance(third) == {third: [second], second: [first], first: []}
    assert store.state(first)["justification"] == "it changed"
    assert addresses(store.query()) == [third] and store.query(superseded=True)["total"] == 3
    assert store.query(as_of=1)["total"] == 0 and store.conflicts() == []
    with denied():
        store.supersede(first, fact())
    store.set_status(third, "retracted")
    assert store.query()["total"] == 0
    store.delete(first)
    store.delete(first)
    assert not store.exists(first)


def test_erasure(store):
    hers, his = store.put_batch([fact(user_id="ann", object="asthma"), fact(user_id="bob")])
    derived = store.put(fact(derived_from=[hers]))
    assert addresses(store.query(user_id="ann")) == addresses(store.search("asthma")) == [hers]
    held = store.put(fact(user_id="bob", invalidation_policy={"mode": "hold"}))
    with denied():
        store.erase("bob")
    assert store.erase("ann") == 2 and store.erase("ann") == 0
    assert addresses(store.query()) == [his, held] and not store.exists(derived)
    assert store.exists(store.put(fact(user_id="ann")))


def test_a_withdrawn_consent_erases_what_it_allowed(store):
    given = store.put(consent())
    allowed = store.put(fact(user_id="ann", processing_basis=given))
    store.put(consent(is_withdrawal=True, prior_consent=given))
    assert not store.exists(allowed)
    with denied("ERR_SCHEMA"):
        store.put(fact(user_id="ann", processing_basis=given))


def test_threads_share_a_store(store):
    locked = store.put(guarded("locked"))
    blobs = [fact() for _ in range(20)]
    threads = [threading.Thread(target=store.put, args=(blob,)) for blob in blobs + blobs]
    for thread in threads:
        thread.start()
    with denied():
        store.delete(locked)
    for thread in threads:
        thread.join()
    assert store.query()["total"] == 21
