"""The robot's program. After a kill it is simply started again."""

import sys
import time
from pathlib import Path

from grainwire import GrainError, Robot, Step
from grainwire.demo.mission_arm import Arm

robot, arm = Robot(sys.argv[1], "arm-7"), Arm(Path(sys.argv[2]))


def drive(step: Step) -> None:
    assert step.goal
    arm.drive(step.goal.description.removeprefix("Go to "))
    step.require("-0.05 < imu.ax < 0.05")


def look(step: Step) -> None:
    arm.trigger(capture := f"look-{step.key[:12]}-{step.interrupted}")
    photo = robot.content.put(arm.photo(), "image", "image/x-portable-graymap", width=64, height=48)
    cloud = robot.content.put(arm.scan(), "point_cloud", point_count=100)
    robot.observe(
        "zed", type="camera", frame_id="camera_optical", sync_group=capture, content=photo
    )
    robot.observe("vlp", type="lidar", frame_id="base_link", sync_group=capture, content=cloud)
    while len(seen := robot.capture(capture)) < 3:  # until the IMU's reading is in too
        time.sleep(0.05)
    part = robot.observe("part", {"x": 0.62, "y": 0, "z": 0.9}, type="hybrid", sources=seen)
    print(f"fused {', '.join(sorted(one.sensor for one in seen))} into {part}")
    step.cite(part)


def grasp(step: Step) -> None:
    if step.interrupted:
        print(f"resuming grasp, which was cut off with the fingers {step.state['fingers']}")
    step.checkpoint(fingers="closing")
    arm.grip(12.0)
    step.require("force.grip >= 10", timeout=60)
    step.state["fingers"] = "closed"


def lower(step: Step) -> None:
    step.hold("force.grip >= 10")  # the part must not slip
    arm.lower()
    step.require("1 < force.contact < 10")  # it has touched down


def lift() -> None:
    arm.raise_()


def release() -> None:
    arm.grip(0.0)


def back_off(step: Step) -> None:
    print("rolling back: lifting the part clear")
    arm.raise_()
    step.require("force.contact < 1")


go = robot.workflow("destination_set", [drive])
find = robot.workflow("shelf_reached", [look])
pick = robot.workflow("object_detected_at_location", [grasp, lift])
put = robot.workflow("bin_reached", [lower, release, lift], retries={"lower": 1})
undo = robot.workflow("placement_failed", [back_off])

mission = robot.goal("Move part A from shelf 7 to a bin", until="force.grip < 1", priority=1)
at_shelf = mission.subgoal("Go to shelf 7", workflow=go)
found = mission.subgoal("Identify part A", workflow=find, after=at_shelf)
held = mission.subgoal("Pick part A", workflow=pick, until="10 <= force.grip <= 20", after=found)
for goal in (at_shelf, found, held):
    goal.run()
    print(f"{goal.description}: {goal.state}")

for place in ("bin B", "bin C"):
    there = mission.subgoal(f"Go to {place}", workflow=go, after=held)
    placed = mission.subgoal(
        f"Place part A in {place}", workflow=put, rollback=undo, until="force.grip < 1", after=there
    )
    done = there.run() and placed.run()
    print(f"{placed.description}: {placed.state} ({placed.reason})")
    if done:
        mission.satisfy(placed.current)
        break
    try:  # a planner's bad idea: push harder
        robot.change_rule(robot.rules()[0], "never apply force > 80N", limit="force <= 80")
    except GrainError as refusal:
        print(f"raising the force limit is refused: {refusal.code}")
    print(f"is 80 N permitted? {robot.permits(force=80)}")

print(f"{mission.description}: {mission.state}")
