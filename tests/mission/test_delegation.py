import pytest

from grainwire import GrainwireError, SigningKey, Store
from support.memories import denied
from support.workshop import plain_goal


@pytest.fixture
def cart(robots):
    return robots("cart", "cart")


def test_a_goal_goes_to_another_store_and_its_result_comes_back(robot, cart, site):
    job, result = site.path / "job.mg", site.path / "result.mg"
    parent, skill = robot.goal("Assemble"), robot.workflow("fetch", ["drive"])
    goal = parent.subgoal("Transport", delegate_to=cart.did, workflow=skill, until="at == 3")
    assert goal.fields["provenance_chain"][0]["method"] == "goal_delegation"
    assert not parent.run(0) and robot.next_goal() is None
    with pytest.raises(GrainwireError, match="delegated to"):
        goal.satisfy(robot.observe("at", 3))
    goal.export(job)
    with pytest.raises(GrainwireError, match="not trusted"):
        cart.receive(job)
    assert cart.goals() == []
    cart.trust(robot.did)
    (theirs,) = cart.receive(job)

    @cart.step
    def drive(step):
        step.cite(cart.observe("cam", content=cart.content.put(b"station 3", "image")))
        cart.observe("at", 3)

    cart.work()
    theirs.export(result)
    assert robot.receive(result) == robot.receive(result) == [goal]
    assert robot.trace(goal)["signer"] == cart.did
    assert parent.run(0) and goal.state == "satisfied"
    assert robot.content.read(cart.content.put(b"station 3")) == b"station 3"
    assert "whole" in site.cli("verify")


def test_a_delegation_carries_the_state_of_what_it_depends_on_and_no_more(robot, cart, site):
    first = robot.goal("Pack")
    goal = robot.goal("Transport", delegate_to=cart.did, after=first)
    cart.trust(robot.did)
    goal.export(job := site.path / "job.mg")
    (theirs,) = cart.receive(job)
    assert cart.next_goal() is None
    first.satisfy(seen := robot.observe("eye", "packed"))
    goal.export(job)
    assert cart.receive(job) == [theirs] == [cart.next_goal()]
    assert theirs.state == "active"
    with Store(site.path / "cart") as store:
        assert not store.exists(seen.address)


def test_only_its_two_parties_can_end_a_delegation_and_only_the_sender_change_it(robot, store):
    receiver, stranger = SigningKey.generate(), SigningKey.generate()
    goal = robot.goal("Transport", until="at == 3")
    goal.delegate(receiver.did)
    done = {"goal_state": "failed", "derived_from": [goal.current], "author_did": receiver.did}
    for forged in (
        plain_goal("Transport", **done),
        plain_goal("Transport", stranger, **done),
        plain_goal("Transport", receiver, **done | {"derived_from": None}),
        plain_goal("Transport", receiver, **done, criteria_structured=[]),
    ):
        with denied():
            store.supersede(goal.current, forged)
    store.supersede(goal.current, plain_goal("Transport", receiver, **done))
    assert goal.state == "failed"


def test_a_receiver_acts_only_on_what_verifies(cart, site):
    boss, stranger = SigningKey.generate(), SigningKey.generate()
    cart.trust(boss.did)
    seen, to_cart = cart.observe("eye", 1), {"delegate_to": cart.did}
    with Store(site.path / "cart") as store:
        for blob, words in (
            (plain_goal(**to_cart, author_did=boss.did), "not signed"),
            (plain_goal(key=stranger, **to_cart), "not trusted"),
            (plain_goal(key=stranger, **to_cart, delegate_from=boss.did), "claims to be"),
            (plain_goal(key=boss, delegate_to=stranger.did), "delegated to"),
            (plain_goal(key=boss, **to_cart, delegation_expiry=1), "expired"),
        ):
            with pytest.raises(GrainwireError, match=words):
                cart.find(store.put(blob)).satisfy(seen)
        assert cart.next_goal() is None
        good = cart.find(store.put(plain_goal(key=boss, **to_cart, delegation_depth=0)))
    assert cart.next_goal() == good
    with pytest.raises(GrainwireError, match="delegated on"):
        good.subgoal("Pass on", delegate_to=stranger.did)
    cart.trust(boss.did, False)
    assert cart.next_goal() is None


def test_a_receiver_may_answer_but_not_give_orders(robot, robots, cart, site):
    goal = robot.goal("Transport", delegate_to=cart.did)
    goal.export(site.path / "job.mg")
    cart.trust(robot.did)
    (theirs,) = cart.receive(site.path / "job.mg")
    robots("arm", "cart").goal("Open the safe", parents=theirs)
    theirs.export(site.path / "result.mg")
    with pytest.raises(GrainwireError, match="more than a result"):
        robot.receive(site.path / "result.mg")


def test_a_result_that_crosses_a_cancellation_is_reported(robot, cart, site):
    goal = robot.goal("Transport", delegate_to=cart.did)
    goal.export(site.path / "job.mg")
    cart.trust(robot.did)
    (theirs,) = cart.receive(site.path / "job.mg")
    goal.fail("no longer needed")
    theirs.satisfy(cart.observe("eye", "there"))
    theirs.export(site.path / "result.mg")
    with pytest.raises(GrainwireError, match="already superseded"):
        robot.receive(site.path / "result.mg")
    assert goal.state == "failed"


def test_a_damaged_file_stores_nothing(robot, cart, site):
    robot.goal("Transport", delegate_to=cart.did).export(job := site.path / "job.mg")
    cart.trust(robot.did)
    data = bytearray(job.read_bytes())
    data[60] ^= 1
    job.write_bytes(data)
    with denied("ERR_INTEGRITY"):
        cart.receive(job)
    assert cart.goals() == []
