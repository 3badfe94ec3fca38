"""Goals, workflows and rules come down to whom they concern, and conflicts show."""

import pytest

from grainwire import Robot, SigningKey, address, encode
from grainwire.oms.errors import GrainwireError
from grainwire.times import now_ms
from support import reference
from support.memories import addresses, fact, fields
from support.site import wait_for

OWNER = SigningKey.generate()


def goal(key=OWNER, **more):
    terms = {"type": "goal", "description": "dock", "goal_state": "active", "subject": "south"}
    return encode(terms | {"created_at": fields()["created_at"]} | more, key=key)


def rule(key=OWNER, subject="*", **more):
    policy = {"mode": "delegated", "authorized": [OWNER.did]}
    return fact(key, subject=subject, invalidation_policy=policy, **more)


def test_each_gateway_gets_what_concerns_it_and_no_more(fleet, north, south):
    mine = [goal(), goal(subject="x", assigned_agent=south.key.did), rule(subject="south")]
    shared = [rule(), encode({"type": "workflow", "nodes": ["a"], "created_at": 5}, key=OWNER)]
    arm, private = goal(subject="arm-1"), goal(user_id="ann")
    fleet.store.put_batch([*mine, *shared, arm, private, fact(OWNER, subject="south")])
    assert (north.sync().received, south.sync().received, south.sync().received) == (2, 5, 0)
    assert set(north.store.blobs()) == set(shared)
    assert set(south.store.blobs()) == {*mine, *shared}
    assert south.sync(robots=["arm-1"]).received == 1 and south.store.exists(address(arm))
    assert fleet.store.query()["total"] == 8 and not fleet.faults()


def test_a_delegation_goes_out_and_its_result_returns_with_the_evidence(fleet, north, south):
    with Robot(north.data, "planner") as planner, Robot(south.data, "arm") as arm:
        task = planner.goal("Count to three", until="n >= 3")
        task.delegate(arm.did)
        north.sync()
        assert south.sync().refused == []
        arm.trust(planner.did)
        taken = arm.next_goal()
        now = reference.sync(0, now_ms())
        south.desk.count(0, 5, device=south.device, own_sync=now, latest=now)
        wait_for(lambda: south.store.query(observer_id="n", until=now_ms())["total"] == 5)
        evidence = addresses(south.store.query(observer_id="n"))[4]
        taken.satisfy(evidence)
        south.sync()
        assert north.sync().refused == []
        assert planner.find(task.address).state == "satisfied"
    assert north.store.get_blob(evidence) == south.store.get_blob(evidence)
    assert fleet.values() == list(range(5)) and not fleet.faults()
    assert fleet.store.query(type="goal")["total"] == 1 and not fleet.store.conflicts()


def test_what_is_unsigned_or_forged_is_refused_once_and_blocks_nothing(fleet, north, south):
    claimed = goal(north.key, delegate_to=south.key.did, delegate_from=OWNER.did)
    smuggled = rule(None, subject="nobody")
    bad = [goal(None), rule(None), rule(north.key, author_did=OWNER.did), claimed, smuggled]
    good = goal(derived_from=[address(smuggled)])
    north.store.put_batch([*bad, good])
    north.sync()
    outcome = south.sync()
    assert {refusal.address for refusal in outcome.refused} == set(map(address, bad))
    assert list(south.store.blobs()) == [good]
    assert south.sync().refused == [] and len(south.folder.replica.refusals()) == 5
    assert [entry.kind for entry in south.folder.audit.entries()].count("refusal") == 5


def test_a_grain_that_was_altered_on_the_hub_is_refused(fleet, south):
    blob = goal()
    fleet.store.put(blob)
    fleet.sql("UPDATE grainwire.grains SET blob = %s", [blob[:-1] + bytes([blob[-1] ^ 1])])
    (refusal,) = south.sync().refused
    assert "signature does not verify" in refusal.reason and not south.store.exists(address(blob))


def test_a_refusal_is_tried_again_once_its_signer_is_known(fleet, north, south):
    key = SigningKey.from_pem(OWNER.to_pem(), "did:web:owner.example")
    method = {"publicKeyMultibase": OWNER.did.removeprefix("did:key:")}
    document = {"id": key.did, "verificationMethod": [method]}
    north.store.trust(document)
    held = north.store.put(goal(key))
    north.sync()
    assert "no DID document" in south.sync().refused[0].reason
    south.store.trust(document)
    assert south.sync().received == 1 and south.folder.replica.refusals() == []
    assert fleet.store.state(held)["signer"] == key.did


def test_a_rule_changes_only_with_its_authority(fleet, north, south):
    first = fleet.store.put(rule())
    for station in (north, south):
        station.sync()
    forged = north.store.put(fact(north.key, derived_from=[first], object="no limit"))
    row = north.folder.grains.find(first)
    with north.folder.database.transaction():  # as a gateway with altered code would
        north.folder.grains.change(row, "supersede", superseded_by=forged, system_valid_to=1)
    north.sync()
    assert "is protected" in south.sync().refused[0].reason
    for store in (south.store, fleet.store):
        assert store.state(first)["superseded_by"] is None
        assert first in addresses(store.query()) and store.query(subject="*")["total"] == 1
    assert fleet.faults() == [
        f"north: grain {first} was changed here in a way that its policy does not allow"
    ]
    second = fleet.store.supersede(first, rule(derived_from=[first], object="slower"))
    south.sync()
    assert addresses(south.store.query()) == [second] and not fleet.store.conflicts()


@pytest.mark.parametrize("make", [fact, goal])
def test_two_supersessions_while_apart_are_a_conflict_until_one_is_ended(fleet, north, south, make):
    old, rivals = address(blob := make()), {}
    for station in (north, south):
        station.store.put(blob)
        new = station.store.supersede(old, make(derived_from=[old]))
        rivals[new] = [station.name]
    for station in (north, south, north):
        outcome = station.sync()
    assert outcome.conflicts == [(old, rivals)] and not outcome.refused
    assert fleet.store.conflicts() == north.store.conflicts() == south.store.conflicts() != []
    state = fleet.store.state(old)
    assert (state["superseded_by"], state["verification_status"]) == (None, "contested")
    assert addresses(fleet.store.query()) == list(rivals) and not fleet.faults()
    winner, loser = rivals
    fleet.store.contradict(loser)
    for station in (north, south):
        assert station.sync().conflicts == []
    assert addresses(fleet.store.query()) == [winner] and fleet.store.conflicts() == []
    assert south.store.state(loser)["contradicted"]


def test_one_grain_that_supersedes_both_rivals_ends_a_conflict(fleet, north, south):
    old = fleet.store.put(goal(subject="*"))
    for station in (north, south):
        station.sync()
    rivals = [s.store.supersede(old, goal(s.key, derived_from=[old])) for s in (north, south)]
    for station in (north, south):
        station.sync()
    agreed = goal(derived_from=rivals)
    for rival in rivals:
        fleet.store.supersede(rival, agreed)
    for station in (north, south):
        outcome = station.sync()
        assert (outcome.conflicts, outcome.refused) == ([], [])
        assert list(station.store.blobs()) == list(fleet.store.blobs()) == [agreed]


def test_statuses_set_apart_do_not_chase_each_other(fleet, north, south):
    held = fleet.store.put(goal(subject="*"))
    for station, status in ((north, "verified"), (south, "contested")):
        station.sync()
        station.store.set_status(held, status)
    for station in (north, south, north, south):
        station.sync()
    counters = fleet.hub.news.counters()
    for station in (north, south):
        station.sync()
    assert fleet.hub.news.counters() == counters


def test_what_a_gateway_deleted_does_not_come_down_again(fleet, north, south):
    held = north.store.put(goal())
    north.sync()
    south.sync()
    south.store.delete(held)
    north.store.set_status(held, "verified")
    for station in (south, north, south):
        station.sync()
    assert not south.store.exists(held) and north.store.exists(held)


def test_a_goal_that_its_sender_deletes_goes_everywhere(fleet, north, south):
    held = north.store.put(goal())
    for station in (north, south):
        station.sync()
    north.store.delete(held)
    north.sync()
    assert south.sync().removed == 1
    assert not south.store.exists(held) and not fleet.store.exists(held) and not fleet.faults()


def test_an_erasure_on_the_hub_reaches_every_gateway(fleet, north, south):
    plain = north.store.put(fact())
    for station in (north, south):
        station.store.put(fact(user_id="ann"))
        station.sync()
    south.store.put(fact(user_id="ann"))
    assert fleet.store.erase("ann") == 2
    fleet.store.delete(plain)
    assert not fleet.faults()
    for station in (north, south):
        station.sync()
        assert station.store.query()["total"] == 0
        assert station.folder.vault.keys_of(user_id="ann") == []
    assert fleet.sql("SELECT count(*) FROM grainwire.grains") == [(0,)] and not fleet.faults()


def test_a_boards_reading_is_changed_only_on_its_gateway(fleet, north):
    north.count(0, 1)
    north.sync()
    with pytest.raises(GrainwireError, match="on that gateway"):
        fleet.store.delete(addresses(north.store.query())[0])


def test_grains_that_supersede_each_other_on_two_gateways_stop_nothing(fleet, north, south):
    blobs = [goal(), goal()]
    for station, (old, new) in ((north, blobs), (south, blobs[::-1])):
        station.store.supersede(station.store.put(old), new)
    for station in (north, south, north):
        station.sync()
    assert sorted(fleet.store.history(address(blobs[0]))) == sorted(map(address, blobs))
    assert north.store.query()["total"] == south.store.query()["total"] == 1
