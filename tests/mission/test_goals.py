import pytest

from grainwire import GrainwireError, Store, address, encode
from grainwire.store import retention
from grainwire.store.jumps import Jumps
from grainwire.store.sqlite.folder import DataFolder
from support.memories import denied
from support.workshop import plain, plain_goal


def test_a_goal_is_signed_and_names_its_several_parents(robot, store):
    assemble, inspect = robot.goal("Assemble"), robot.goal("Inspect")
    align = assemble.subgoal("Align", parents=inspect)
    assert store.state(align.address)["signer"] == robot.did
    assert store.get(align.address)["provenance_chain"] == [
        {"source_hash": parent.address, "method": "goal_decomposition", "weight": 1.0}
        for parent in (assemble, inspect)
    ]
    assert assemble.children == inspect.children == [align]


def test_children_find_a_parent_that_was_superseded(robot, store):
    parent = robot.goal("Assemble")
    early = parent.subgoal("Pick")
    parent.suspend("lunch")
    parent.resume()
    late = robot.find(store.put(plain_goal("Place", parent_goals=[parent.history[1]])))
    assert early.parents == late.parents == [parent]
    assert parent.children == [early, late]
    assert store.history(parent.address) == parent.history
    assert [robot.find(version[:8]) for version in parent.history] == [parent] * 3


@pytest.mark.parametrize("end", ["satisfied", "failed"])
def test_a_goal_that_is_over_stays_so_by_any_door(robot, store, end):
    goal, seen = robot.goal("Pick"), robot.observe("eye", "held")
    goal.satisfy(seen) if end == "satisfied" else goal.fail("dropped", seen)
    assert (goal.state, goal.evidence) == (end, [seen.address])
    for attempt in (
        goal.resume,
        goal.suspend,
        lambda: goal.satisfy(seen),
        lambda: goal.fail("again"),
        lambda: store.supersede(goal.current, plain_goal("Pick", derived_from=[goal.current])),
    ):
        with denied():
            attempt()
    assert len(goal.history) == 2


def test_evidence_must_be_stored_enough_and_not_the_goal_itself(robot, store):
    goal, seen = robot.goal("Pick", evidence_required=2), robot.observe("eye", "held")
    for evidence in ([], ["0" * 64], [goal, seen], [seen], [seen, seen]):
        with denied("ERR_EVIDENCE_REQUIRED"):
            goal.satisfy(evidence)
    with denied("ERR_EVIDENCE_REQUIRED"):
        store.supersede(goal.address, plain_goal("Pick", goal_state="satisfied"))
    goal.satisfy(seen, robot.observe("scale", 2))
    assert goal.state == "satisfied"


def test_sub_goals_are_their_parents_evidence(robot):
    parent = robot.goal("Assemble")
    one, two = parent.subgoal("Pick"), parent.subgoal("Place")
    one.satisfy(robot.observe("eye", "held"))
    with denied("ERR_EVIDENCE_REQUIRED"):
        parent.satisfy()
    two.satisfy(robot.observe("eye", "placed"))
    parent.satisfy()
    assert parent.evidence == [one.current, two.current]


def test_a_goal_waits_for_what_it_depends_on(robot, store):
    first, second = robot.goal("Pick"), robot.goal("Unlock")
    then = robot.goal("Place", after=[first, second], priority=1)
    written = robot.find(store.put(plain_goal(depends_on=[first.address], priority=2)))
    seen = robot.observe("eye", "held")
    for attempt in (then.resume, lambda: then.satisfy(seen), lambda: written.satisfy(seen)):
        with denied():
            attempt()
    assert robot.next_goal() == first
    first.satisfy(seen)
    assert (then.state, robot.next_goal()) == ("suspended", written)
    second.satisfy(seen)
    assert (then.state, robot.next_goal()) == ("active", then)


@pytest.mark.parametrize("named", ["0" * 64, "<hash-of-pick>"])
def test_a_dependency_that_cannot_be_found_is_not_satisfied(robot, store, named):
    goal = robot.find(store.put(plain_goal(depends_on=[named])))
    with denied():
        goal.satisfy(robot.observe("eye", 1))
    with pytest.raises(GrainwireError, match=named[:12]):
        robot.find(store.put(plain_goal(rollback_on_failure=[named]))).run()


def test_plain_checkpoints_that_arrive_out_of_order_follow_their_chain(robot, store):
    first = plain("state", subject="arm", context={"n": 1})
    store.put_batch(
        [plain("state", subject="arm", context={"n": 2}, derived_from=[address(first)]), first]
    )
    assert robot.resume().state == {"n": 2}


def test_the_next_goal_is_the_most_urgent_leaf_that_is_this_robots(robot, robots):
    robots("other").goal("Not ours", priority=1)
    tidy, rescue = robot.goal("Tidy", priority=4), robot.goal("Rescue", priority=2)
    sweep, search = tidy.subgoal("Sweep"), rescue.subgoal("Search")
    assert robot.next_goal() == search
    rescue.suspend()
    assert robot.next_goal() == sweep
    tidy.fail("no broom")
    assert robot.next_goal() is None


def test_a_program_that_starts_again_finds_its_goals(robots):
    def program(robot):
        first = robot.goal("Unlock")
        mission = robot.goal("Assemble", after=first)
        return [first, mission, mission.subgoal("Screw"), mission.subgoal("Screw")]

    robot = robots()
    goals = program(robot)
    assert len(set(goals)) == 4
    seen = robot.observe("eye", 1)
    goals[0].satisfy(seen)
    goals[2].satisfy(seen)
    assert program(robots()) == goals
    goals[1].satisfy(seen)
    goals[3].satisfy(seen)
    assert not set(program(robots())) & set(goals)


def test_a_protected_goal_makes_only_the_transitions_that_it_allows(robot, store):
    terms = {"invalidation_policy": {"mode": "locked"}, "allowed_transitions": ["satisfied"]}
    goal = robot.find(store.put(plain_goal(**terms)))
    with denied():
        goal.fail("too hard")
    goal.satisfy(robot.observe("eye", "done"))
    with denied():
        store.delete(goal.current)


def test_a_later_version_keeps_the_terms_that_it_leaves_out(robot, store):
    parent = robot.goal("Assemble")
    child = parent.subgoal("Pick", priority=1)
    store.supersede(child.address, plain_goal("Pick", goal_state="suspended"))
    assert (child.state, child.parents, parent.children) == ("suspended", [parent], [child])
    store.set_status(child.current, "retracted")
    assert (child.state, parent.children) == ("withdrawn", [])


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"priority": 0}, "priority"),
        ({"until": "torque about 5"}, "not a criterion"),
        ({"until": "torque < 5,2"}, "use a point"),
        ({"until": "torque < high"}, "with a number"),
        ({"until": "1 < torque > 3"}, "not a criterion"),
        ({"until": {"metric": "t", "operator": "le", "threshold": 1}}, "one of lt"),
        ({"until": {"metric": "t", "operator": "lt", "threshold": 1, "window": 5}}, "window_ms"),
        ({"parents": "0" * 64}, "no grain"),
        ({"workflow": "dance"}, "no workflow"),
        ({"delegate_to": "transport-bot"}, "not a DID"),
    ],
)
def test_bad_terms_are_named(robot, terms, words):
    with pytest.raises(GrainwireError, match=words):
        robot.goal("Fasten", **terms)
    assert robot.goals() == []


def test_a_sub_goal_cannot_wait_for_its_own_parent(robot):
    parent = robot.goal("Assemble")
    with pytest.raises(GrainwireError, match="cannot also wait"):
        parent.subgoal("Pick").subgoal("Grip", after=parent)


def test_retention_leaves_what_a_mission_under_way_needs(robot, store, site):
    mission = robot.goal("Assemble")
    picked = mission.subgoal("Pick")
    picked.satisfy(robot.observe("eye", "held"))
    saved = [robot.checkpoint({"n": n}, goal=mission if n < 2 else None) for n in range(4)]
    old = store.put(plain_goal("Long ago", goal_state="failed"))
    with DataFolder(site.data) as folder:
        retention.set_rule(folder, retention.RetentionRule(max_age_ms=1))
        for _ in range(3):
            list(retention.apply_rules(folder, Jumps(seen_ms=2**41)))
    assert (mission.state, picked.state, store.exists(old)) == ("active", "satisfied", False)
    assert [store.exists(one.address) for one in saved] == [False, True, False, True]


def test_checkpoints_keep_their_order_when_the_clock_goes_back(shop, robots, store):
    robot = robots()
    assert robot.resume() is None
    robot.checkpoint({"joints": (0.0, -1.57)}, ["align", "release"], ["move"])
    shop.set_host_clock(-86_400_000)
    saved = robots().resume()
    assert saved[1:4] == ({"joints": [0.0, -1.57]}, ["align", "release"], [{"step": "move"}])
    last = [robots().checkpoint({"n": n}) for n in range(3)][-1]
    robots("other").checkpoint({"n": "not ours"})
    assert robots().resume() == robots("other").resume(of="arm") == last
    newest = store.query(type="state", subject="arm", order="newest")["results"][0]
    assert newest["content_address"] == last.address
    assert newest["grain"]["timestamp_ms"] < saved.time_ms


def test_the_texts_own_checkpoint_is_resumed_from(robots, store):
    goal = store.put(plain_goal("Place part A"))
    tags = ["assembly", "checkpoint", "robot-01"]
    for kind, time, step in (("state", 1768471200000, "2"), ("checkpoint", 1000, "3")):
        context = {"current_task": goal, "task_step": f"{step}_of_5"}
        fields = {"context": context, "plan": ["release_gripper"], "structural_tags": tags}
        store.put(encode({"type": kind, "created_at": time} | fields))
    store.put(plain("state", subject="robot-03", context={"task_step": "1_of_9"}))
    other = robots("robot-02")
    assert other.resume() is None
    for saved in (robots("robot-01").resume(), robots(None).resume(), other.resume(goal)):
        assert (saved.state["task_step"], saved.goal) == ("3_of_5", goal)
    assert other.checkpoint({"task_step": "4_of_5"}, goal=goal) == robots("robot-01").resume(goal)


def test_a_protected_goals_history_travels_although_the_clock_went_back(shop, robot, store, site):
    allowed = {"allowed_transitions": ["active", "suspended"]}
    goal = robot.find(store.put(plain_goal(invalidation_policy={"mode": "locked"}, **allowed)))
    for change in (goal.suspend, goal.resume, goal.suspend):
        change()
        shop.set_host_clock(-1000)
    site.cli("export", "all.mg")
    site.data = site.path / "other"
    site.cli("import", "all.mg")
    with Store(site.data) as other:
        assert other.history(goal.address) == goal.history
