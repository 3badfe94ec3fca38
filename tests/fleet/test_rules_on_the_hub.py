import pytest

from grainwire import Robot, SigningKey
from grainwire.mission.rules import list_rules
from support.memories import denied
from support.workshop import plain

ENGINEER = SigningKey.generate()


def constraint(text, key=None, **more):
    claim = {"subject": "*", "relation": "constraint", "object": text, "confidence": 1.0}
    return plain("fact", key, **claim | more)


@pytest.mark.parametrize("mode", ["locked", "delegated"])
def test_neither_the_hubs_owner_nor_another_gateway_overrides_a_rule(fleet, north, south, mode):
    policy = {"mode": mode, "authorized": [ENGINEER.did]}
    rule = north.store.put(constraint("at most 50N", ENGINEER, invalidation_policy=policy))
    north.sync()
    south.sync()
    lax = constraint("anything goes", south.key, derived_from=[rule])
    for store in (fleet.store, south.store):
        for attempt, *arguments in (
            (store.supersede, rule, lax, "it is urgent"),
            (store.contradict, rule, lax),
            (store.set_status, rule, "retracted"),
            (store.delete, rule),
        ):
            with denied():
                attempt(*arguments)
    replaces = [{"hash": rule, "relation_type": "replaces"}]
    rival = constraint("500N", south.key, related_to=replaces, invalidation_policy=policy)
    fleet.store.put_batch([lax, rival])
    for station in (south, north, south):
        station.sync()
    for folder in (fleet.hub, north.folder, south.folder):
        assert [one["address"] for one in list_rules(folder)] == [rule]


def test_an_engineers_change_on_one_gateway_binds_the_robots_of_another(north, south):
    with Robot(north.data) as first, Robot(south.data, "cart") as cart:
        rule = first.rule("gently", limit="force <= 50", changed_by=ENGINEER.did)
        north.sync()
        south.sync()
        assert cart.permits(force=45)
        first.change_rule(rule, "more gently", limit="force <= 40", key=ENGINEER)
        north.sync()
        south.sync()
        assert [one.text for one in cart.rules()] == ["more gently"]
        assert not cart.permits(force=45)


def test_an_erasure_on_the_hub_does_not_take_a_rule_away(fleet, north):
    policy = {"mode": "locked"}
    rule = north.store.put(constraint("at most 50N", invalidation_policy=policy, user_id="ann"))
    north.sync()
    with denied():
        fleet.store.erase("ann")
    north.sync()
    assert [one["address"] for one in list_rules(north.folder)] == [rule]
