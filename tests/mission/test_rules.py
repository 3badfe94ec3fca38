import pytest

from grainwire import GrainwireError, SigningKey, Store, encode
from grainwire.exchange import container
from grainwire.exchange.records import Blob, ManifestEntry
from grainwire.mission.tools import tools
from grainwire.store import retention
from grainwire.store.jumps import Jumps
from grainwire.store.sqlite import backup
from grainwire.store.sqlite.folder import DataFolder
from grainwire.tools import dispatch
from support.memories import denied
from support.workshop import plain

ENGINEER = SigningKey.generate()
TEXT = "never apply force > 50N near humans"


def constraint(text=TEXT, mode=None, key=None, **more):
    claim = {"subject": "arm", "relation": "constraint", "object": text, "confidence": 1.0}
    policy = mode and {"mode": mode, "authorized": [ENGINEER.did]}
    return plain("belief", key, **claim | {"invalidation_policy": policy} | more)


def texts(robot):
    return [rule.text for rule in robot.rules()]


@pytest.mark.parametrize("mode", ["locked", "delegated"])
def test_no_route_overrides_a_rule(robot, store, site, mode):
    with DataFolder(site.data) as folder:
        backup.back_up(folder, site.path / "before.db")
    rule = store.put(constraint(mode=mode, user_id="ann"))
    lax = constraint("anything goes", derived_from=[rule], author_did=ENGINEER.did)
    another = constraint("never go faster than 1 m/s", key=ENGINEER)
    for attempt in (
        lambda: robot.change_rule(rule, "anything goes"),
        lambda: store.supersede(rule, lax, "it is urgent"),
        lambda: store.supersede(rule, another),
        lambda: store.contradict(rule, another),
        lambda: store.supersede(store.put(constraint("x")), lax),
        lambda: store.set_status(rule, "retracted"),
        lambda: store.delete(rule),
        lambda: store.erase("ann"),
    ):
        with denied():
            attempt()
    replaces = [{"hash": rule, "relation_type": "replaces"}]
    store.put_batch([lax, constraint("up to 500N", "locked", related_to=replaces, created_at=1)])
    with (site.path / "lax.mg").open("w+b") as file:
        ended = [ManifestEntry(rule, {"ct": True, "svt": 5})]
        container.write(file, [Blob(lax)], ended, ENGINEER, True, site.path)
    assert site.run("import", "lax.mg").returncode == 1
    with DataFolder(site.data) as folder:
        retention.set_rule(folder, retention.RetentionRule(max_age_ms=1))
        list(retention.apply_rules(folder, Jumps(seen_ms=2**41)))
    assert [(one.address, one.mode) for one in robot.rules()] == [(rule, mode)]
    robot.close()
    store.close()
    backup.restore(site.data, site.path / "before.db", input)
    assert TEXT in site.cli("rule", "list")
    assert "whole" in site.cli("verify")


def test_a_newer_rule_can_only_add(robot, store):
    rule = robot.rule(TEXT, limit="force <= 50")
    assert store.state(rule.address)["signer"] == robot.did
    robot.rule("up to 500N", limit="force <= 500")
    assert texts(robot) == [TEXT, "up to 500N"]
    assert robot.permits(force=50)
    assert not any(robot.permits(force=value) for value in (50.1, float("nan"), None))
    with pytest.raises(GrainwireError, match="limit on froce"):
        robot.permits(froce=80)


def test_an_engineer_changes_a_delegated_rule_and_it_is_still_a_rule(robot, store):
    old = store.put(constraint(mode="delegated"))
    new = store.supersede(old, constraint("40N", key=ENGINEER, derived_from=[old]))
    with denied():
        store.delete(new)
    assert [(r.text, r.mode, r.signer) for r in robot.rules()] == [
        ("40N", "delegated", ENGINEER.did)
    ]
    robot.change_rule(old, "30N", key=ENGINEER)
    assert texts(robot) == ["30N"]


def test_a_restart_does_not_bring_back_a_rule_that_was_changed(robot):
    terms = {"limit": "force <= 50", "changed_by": ENGINEER.did}
    robot.change_rule(robot.rule(TEXT, **terms), "60N", limit="force <= 60", key=ENGINEER)
    assert robot.rule(TEXT, **terms).text == "60N"
    assert robot.permits(force=55) and texts(robot) == ["60N"]
    with pytest.raises(GrainwireError, match="its own safety rule"):
        robot.rule(TEXT, changed_by=robot.did)


def test_what_is_listed(robot, store):
    fields = {"type": "fact", "subject": "arm", "relation": "max_speed", "confidence": 1}
    fields |= {"created_at": 1, "invalidation_policy": {"mode": "from-the-future"}}
    store.put(encode(fields | {"object": "packed"}, compress=True))
    store.put(encode(fields | {"object": "cbor"}, cbor=True, key=ENGINEER))
    store.put_batch(
        [constraint("open", "open"), constraint("soft", "soft_locked"), constraint("no")]
    )
    store.put(constraint("over", "locked", valid_to=5))
    store.put(constraint("to come", "locked", valid_from=2**41))
    assert texts(robot) == ["packed", "cbor"]


def test_a_new_did_document_cannot_take_over_a_rule(robot, store):
    def document(key):
        method = {"publicKeyMultibase": key.did.removeprefix("did:key:")}
        return {"id": "did:web:safety.example", "verificationMethod": [method]}

    with pytest.raises(GrainwireError, match="no DID document"):
        robot.rule(TEXT, changed_by="did:web:safety.example")
    robot.rule(TEXT, changed_by=store.trust(document(ENGINEER)))
    store.trust(document(ENGINEER))
    with denied():
        store.trust(document(SigningKey.generate()))
    robot.change_rule(
        robot.rules()[0],
        "40N",
        key=SigningKey.from_pem(ENGINEER.to_pem(), "did:web:safety.example"),
    )
    assert texts(robot) == ["40N"]


def test_a_changed_rule_arrives_as_it_stands(robot, robots, site):
    robot.change_rule(robot.rule(TEXT, changed_by=ENGINEER.did), "40N", key=ENGINEER)
    site.cli("export", "all.mg")
    site.data = site.path / "other"
    site.cli("import", "all.mg")
    assert robots().rules() == robot.rules()
    with Store(site.data) as other, denied():
        other.delete(robot.rules()[0].address)


def test_a_mistyped_limit_stops_only_the_questions_on_its_metric(robot, store, site):
    robot.rule("Gently", limit="force <= 50")
    mistyped = [{"metric": "speed", "operator": "<", "threshold": 1}]
    store.put(constraint("Slowly", "locked", criteria_structured=mistyped))
    assert robot.permits(force=20)
    with pytest.raises(GrainwireError, match="an operator is one of"):
        robot.permits(speed=0.5)
    with DataFolder(site.data) as folder:
        for shown in (
            site.cli("rule", "list"),
            dispatch(tools(folder), "list_safety_rules", {}).text,
        ):
            assert "Gently (force <= 50)" in shown and "Slowly (its limit is not valid" in shown
