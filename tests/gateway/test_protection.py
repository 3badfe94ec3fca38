import pytest

from grainwire import SigningKey, address, approve, encode
from support.memories import addresses, consent, denied, fact, fields, guarded

OWNER, SECOND, STRANGER = (SigningKey.generate() for _ in range(3))
GOAL = {"type": "goal", "description": "stay under 1 m/s", "goal_state": "active", "created_at": 1}


@pytest.mark.parametrize(
    "policy",
    [
        {"mode": "locked"},
        {"mode": "hold"},
        {"mode": "not-known"},
        {"mode": "timed", "locked_until": 2**32, "fallback_mode": "open"},
        {"mode": "timed", "locked_until": 1, "fallback_mode": "locked"},
        {"mode": "delegated", "authorized": [OWNER.did]},
        {"mode": "quorum", "authorized": [OWNER.did], "threshold": 1},
    ],
)
def test_a_protected_grain_stays_in_force(store, policy):
    old = store.put(guarded(**policy))
    claimed = fact(derived_from=[old], author_did=OWNER.did)
    for attempt in (
        lambda: store.supersede(old, claimed, "please"),
        lambda: store.supersede(old, fact(STRANGER, derived_from=[old], author_did=OWNER.did)),
        lambda: store.contradict(old, claimed, "please"),
        lambda: store.set_status(old, "retracted", "please"),
        lambda: store.delete(old, "please"),
    ):
        with denied():
            attempt()
    assert addresses(store.query(superseded=True)) == addresses(store.query()) == [old]


def test_each_mode_has_its_way_through(store):
    for blob in (guarded("open"), guarded("timed", locked_until=1, fallback_mode="open")):
        store.supersede(store.put(blob), fact())
    for soft in store.put_batch([guarded("soft_locked"), consent()]):
        with denied():
            store.supersede(soft, fact())
        store.supersede(soft, fact(), "it was wrong")
        assert store.state(soft)["justification"] == "it was wrong"
    old = store.put(guarded("delegated", authorized=[OWNER.did]))
    new = store.supersede(old, fact(OWNER, derived_from=[old]))
    assert store.state(new)["signer"] == OWNER.did


def test_a_quorum_counts_distinct_signatures_on_this_change(store):
    old = store.put(guarded("quorum", authorized=[OWNER.did, SECOND.did], threshold=2))
    new = fields(derived_from=[old])
    one, two = approve(old, new, OWNER), approve(old, new, SECOND)
    for wrong in (one, approve(old, new, STRANGER), approve(old, fields(), SECOND)):
        with denied():
            store.supersede(old, encode(new | {"supersession_auth": [one, wrong]}))
    approved = encode(new | {"supersession_auth": [one, two]})
    with denied("ERR_SCHEMA"):
        store.put(approved)
    assert store.supersede(old, approved) == store.state(old)["superseded_by"]


@pytest.mark.parametrize("scope", ["grain", "subtree", "lineage"])
def test_scopes(store, scope):
    root = store.put(guarded("soft_locked", scope=scope))
    child = store.put(fact(derived_from=[store.put(fact(derived_from=[root]))]))
    successor = store.supersede(root, fact(), "why")
    for other, covered in ((child, scope == "subtree"), (successor, scope != "grain")):
        if covered:
            with denied():
                store.supersede(other, fact())
        assert store.supersede(other, fact(), "why" if covered else None)


def test_the_bypasses_are_closed(store):
    locked = store.put(guarded("locked"))
    store.put(fact(related_to=[{"hash": locked, "relation_type": "replaces"}]))
    with denied():
        store.contradict(locked)
    with denied():
        store.supersede(store.put(fact()), fact(derived_from=[locked]))
    assert locked in addresses(store.query())


def test_a_protected_goal_makes_only_its_allowed_transitions(store):
    goal = GOAL | {"invalidation_policy": {"mode": "locked"}, "allowed_transitions": ["satisfied"]}
    old, evidence = store.put_batch([encode(goal), fact()])
    done = GOAL | {"goal_state": "satisfied", "satisfaction_evidence": [evidence]}
    for change in ({"goal_state": "suspended"}, {"description": "any speed"}):
        with denied():
            store.supersede(old, encode(done | change))
    with denied("ERR_EVIDENCE_REQUIRED"):
        store.supersede(old, encode(done | {"satisfaction_evidence": ["0" * 64]}))
    escaped = encode(done | {"created_at": 2})
    store.supersede(store.put(escaped), fact())
    with denied():
        store.supersede(old, escaped)
    new = store.supersede(old, encode(done))
    assert new == address(encode(done))
    with denied():
        store.supersede(new, fact())
