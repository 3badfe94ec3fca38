import pytest

from grainwire import GrainwireError, address, encode
from support import needs
from support.memories import denied
from support.workshop import plain, plain_goal

RANGE = "4.8 <= torque <= 5.2"


def test_the_texts_torque_goal_is_satisfied_by_a_boards_reading(shop, robot, store):
    ends = [{"operator": "gte", "threshold": 4.8}, {"operator": "lte", "threshold": 5.2}]
    both = {"metric": "applied_torque_nm", "measurement_ns": "robotics:force_torque"}
    goal = robot.find(store.put(plain_goal(criteria_structured=[e | both for e in ends])))
    shop.report("applied_torque_nm", 5.0, device="stray")
    assert goal.check().state == "unknown"
    reading = shop.report("applied_torque_nm", 5.0, namespace="robotics:force_torque")
    goal.satisfy()
    assert (goal.state, goal.evidence) == ("satisfied", [address(encode(reading))])
    shop.pass_time(3_600_000)
    assert goal.check().state == "met"


@pytest.mark.parametrize(
    ("sign", "met"),
    [("<", "100"), (">", "001"), ("<=", "110"), (">=", "011"), ("==", "010"), ("!=", "101")],
)
def test_each_operator_on_either_side_and_on_the_threshold(shop, robot, sign, met):
    goal = robot.goal("Fasten", until=f"torque {sign} 0.3")
    for value, expected in zip((0.2, 0.3, 0.4), met, strict=True):
        shop.report("torque", value)
        assert goal.check().state == ("met" if expected == "1" else "unmet")


def test_a_range_needs_one_and_the_same_reading(shop, robot, monkeypatch):
    goal = robot.goal("Fasten", until=RANGE)
    monkeypatch.setattr("time.sleep", lambda _: shop.report("torque", 4.0, 6.0))
    assert goal.wait(0.2).state == "unmet"
    low, high = (shop.report("torque", value) for value in (4.0, 6.0))
    with denied("ERR_EVIDENCE_REQUIRED"):
        goal.satisfy(address(encode(low)), address(encode(high)))


def test_waiting_sees_a_peak_between_two_looks(shop, robot, store, monkeypatch):
    goal = robot.goal("Fasten", until=RANGE)
    shop.report("torque", 4.9, 0.0)  # over before the wait began
    monkeypatch.setattr("time.sleep", lambda _: shop.report("torque", 2.0, 5.0, 0.0))
    assert goal.wait(30)
    assert [store.get(one)["object"] for one in goal.evidence] == ["5.0"]


def test_missing_early_stale_and_undated_readings_are_unknown(shop, robot, store):
    early = shop.report("torque", 5.0)
    shop.pass_time(5)
    within = {"metric": "torque", "operator": "neq", "threshold": 0, "window_ms": 500}
    goal, windowed = robot.goal("Fasten", until=RANGE), robot.goal("Turn", until=within)
    assert goal.check().state == windowed.check().state == "unknown"
    with denied("ERR_EVIDENCE_REQUIRED"):
        goal.satisfy(address(encode(early)))
    shop.report("torque", 5.0)
    assert goal.check() and windowed.check()
    shop.pass_time(501)
    assert goal.check() and windowed.check().state == "unknown"
    shop.pass_time(60_000)
    assert "no reading on wrist in the last 60 s" in str(goal.check())
    context = {"gw:device": "wrist", "gw:clock": "unknown"}
    store.put(
        plain("observation", observer_id="torque", observer_type="t", object="5", context=context)
    )
    assert "time of its latest reading is unknown" in str(goal.wait(0))
    assert goal.state == "active"


def test_a_goal_begins_when_it_is_free_to(shop, robot):
    first = robot.goal("Pick")
    goal = robot.goal("Fasten", until=RANGE, after=first)
    shop.report("torque", 5.0)
    shop.pass_time(5)
    first.satisfy(robot.observe("eye", "held"))
    assert goal.check().state == "unknown"
    robot.observe("grip", 1)
    same_millisecond = robot.goal("Hold", until="grip == true")
    assert same_millisecond.check().state == "unknown"
    robot.observe("grip", True, unit="flag")
    assert same_millisecond.check()


def test_the_device_is_the_goals_or_the_operators_and_is_never_guessed(shop, robots, store):
    robot = robots()
    loose, named = robot.goal("Any", until=RANGE), robot.goal("Left", until=RANGE, device="left")
    child = named.subgoal("Inherits", until=RANGE)
    by_subject = store.put(
        plain_goal(subject="left", criteria_structured=loose.fields["criteria_structured"])
    )
    shop.report("torque", 5.0, device="right")
    assert loose.check() and named.check().state == named.check("right").state == "unknown"
    shop.report("torque", 1.0, device="left")
    assert "name the device" in str(loose.check())
    assert [g.check().state for g in (named, child, robot.find(by_subject))] == ["unmet"] * 3
    assert loose.check("right") and robots(device={"torque": "right"}).find(loose).wait(0)


def test_channels_and_texts(shop, robot):
    level = robot.goal("Level", until=["imu.az > 9.7", "ax < 0.2", "door == closed"])
    whole, wrong = robot.goal("Whole", until="imu > 1"), robot.goal("Wrong", until="door != 1")
    shop.report("imu", (0.1, 9.8), channels=("ax", "az"))
    assert level.check().state == "unknown"
    robot.observe("door", "closed")
    assert len(level.check().evidence) == 2 and level.check()
    assert "imu.ax, imu.az" in str(whole.check())
    assert wrong.check().state == "unknown"


def test_after_the_clock_goes_back_older_readings_do_not_come_round_again(shop, robots):
    before = robots().goal("Set before", until="torque == 5")
    for _ in range(3):
        shop.pass_time(30_000)
        robots().observe("torque", 5)
    shop.set_host_clock(-120_000)
    robot = robots()
    goals = [robot.find(before), robot.goal("Set after", until="torque == 5")]
    shop.pass_time(61_000)
    assert [goal.check().state for goal in goals] == ["unknown"] * 2
    robot.observe("torque", 5)
    assert all(goal.check() for goal in goals)


def test_criteria_that_are_only_words_or_not_valid_are_unknown(robot, store):
    words = store.put(plain_goal(criteria=["placement_error_mm < 0.5"]))
    wrong = store.put(plain_goal(criteria_structured=[{"metric": "t", "operator": "near"}]))
    assert [robot.find(goal).check().state for goal in (words, wrong)] == ["unknown"] * 2


def test_a_capture_spans_boards_and_host_and_a_fusion_names_its_sources(shop, robot, store):
    shop.report("imu", (0.1, 9.8), channels=("ax", "az"), sync_group="c-1", device="base")
    shop.report("force", 3.0, sync_group="c-1")
    shop.report("force", 4.0, sync_group="c-2")
    photo = robot.content.put(b"jpeg", "image")
    robot.observe("zed", type="camera", sync_group="c-1", content=photo)
    seen = robot.capture("c-1")
    assert [(one.device, one.value, one.content) for one in seen] == [
        ("base", {"ax": 0.1, "az": 9.8}, []),
        ("wrist", 3.0, []),
        (None, None, [photo]),
    ]
    shop.pass_time(5)
    goal = robot.goal("Find", until="part.x > 0")
    fused = robot.observe("part", {"x": 0.6}, sources=seen)
    assert store.provenance(fused.address)[fused.address] == [one.address for one in seen]
    assert robot.capture("c-1")[-1] == fused
    assert goal.check().state == "unknown"  # its sources are older than the goal


def test_another_robots_readings_do_not_count_as_this_ones(shop, robot, robots, store, site):
    goal, held = robot.goal("Fasten", until=RANGE), robot.goal("Hold", until="grip == 1")
    shop.report("torque", 1.0)
    shop.pass_time(5)
    for device in ("wrist", "elsewhere"):
        theirs = {"author_did": "did:web:cart.example", "context": {"gw:device": device}}
        store.put(
            plain("observation", observer_id="torque", observer_type="t", object="5", **theirs)
        )
    cart = robots("cart", "cart")
    (own := cart.goal("Hold")).satisfy(cart.observe("grip", 1))
    own.export(site.path / "theirs.mg")
    robot.trust(cart.did)
    robot.receive(site.path / "theirs.mg")
    assert (goal.check().state, held.check().state) == ("unmet", "unknown")
    assert goal.check("elsewhere")


def test_cited_readings_must_be_fresh_and_a_failure_cites_the_latest(shop, robot):
    goal, good = robot.goal("Fasten", until=RANGE), address(encode(shop.report("torque", 5.0)))
    shop.pass_time(61_000)
    with denied("ERR_EVIDENCE_REQUIRED"):
        goal.satisfy(good)
    bad = address(encode(shop.report("torque", 9.0)))
    goal.fail("stripped")
    assert goal.evidence == [bad]


def test_the_hosts_texts_are_judged_like_its_numbers(shop, robot):
    goal = robot.goal("Grip", until=["gripper.state == closed", "plc.mode != stop", "tip == dry"])
    shop.report("force", (1.0, 2.0), channels=("tip", "palm"))
    robot.observe("gripper", {"state": "closed"})
    robot.observe("plc", {"mode": "auto", "cycle": 7})
    robot.observe("tip", "dry")
    assert goal.check(), str(goal.check())


def test_a_reading_in_another_unit_is_unknown(shop, robot):
    goal = robot.goal(
        "Fasten", until={"metric": "torque", "operator": "gte", "threshold": 4.8, "unit": "Nm"}
    )
    shop.report("torque", 5.0, unit="Ncm")
    assert str(goal.check()) == "unknown: torque >= 4.8 (its latest reading is in Ncm, not Nm)"
    shop.report("torque", 5.0, unit="Nm")
    assert goal.check()


def test_what_the_host_observes_comes_back_as_it_was_given(robot):
    goal = robot.goal("Fasten", until="4.6 <= torque <= 4.8")
    robot.observe("torque", needs.library("numpy").float32(4.8))
    assert goal.check()
    for code in ("0012345", "123456789012345678901"):
        assert robot.observe("scanner", code).value == code
    with pytest.raises(GrainwireError, match="'unit'"):
        robot.observe("shelf", {"aisle": 2, "unit": 3})


def test_a_clock_that_goes_back_under_an_open_robot_does_not_blind_it(shop, robot):
    goal = robot.goal("Fasten", until="torque == 5")
    robot.observe("torque", 5)
    shop.set_host_clock(-3_600_000)
    assert goal.check().state == "unknown"
    shop.pass_time(100)
    fresh = robot.observe("torque", 5)
    shop.pass_time(100)
    assert goal.check().evidence == [fresh.address]
