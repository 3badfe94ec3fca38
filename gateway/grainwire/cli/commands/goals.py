"""`goal`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...mission import delegation, transitions
from ...mission.declaring import Terms, declare
from ...mission.goal_graph import goal_named, list_goals, verdict_now
from ...mission.judging import Devices
from ...mission.logbook import Logbook
from ...mission.records import SHORT
from ...mission.robot import Robot
from ...oms.did import SigningKey
from ...oms.errors import GrainwireError, printable
from ...store.criteria import criteria_of
from ...store.goals import OPEN
from ...store.sqlite.folder import DataFolder
from ...times import now_ms
from ..options import AS_JSON, FILE, data_path, existing_folder, existing_storage, required_storage
from ..output import print_table, to_json
from ..parser import MANY, command, count, option, seconds, switch

SIGNED = option("--key FILE", "the private key to sign with (default: the store's own)", type=Path)
ROBOT = option("--robot NAME", "the robot that it is for")
AS_ROBOT = (ROBOT, SIGNED)
GOAL = option("goal GOAL", "a goal's address, or its first 8 digits or more")
REASON = option("--reason TEXT", "the reason, for the record")
_DEVICE = option(
    "--device NAME",
    "whose readings to judge, or METRIC=NAME for each metric",
    **MANY,
)
EVIDENCE = option("--evidence ADDRESS", "a grain that shows the outcome; may be repeated", **MANY)

_MAX_KEY = 65536


def key_of(options: Namespace) -> SigningKey | None:
    if options.key is None:
        return None
    with options.key.open("rb") as file:
        return SigningKey.from_pem(file.read(_MAX_KEY))


@contextmanager
def logbook(options: Namespace) -> Iterator[Logbook]:
    key = key_of(options) if "key" in options else None
    with DataFolder(data_path(options)) as folder:
        yield Logbook(folder, getattr(options, "robot", None), key)


def _robot(options: Namespace) -> Robot:
    if "goal" in options:
        existing_folder(options).close()
    return Robot(data_path(options), options.robot, key=key_of(options))


def _devices(given: list[str]) -> Devices:
    if given and all("=" in one for one in given):
        return dict(one.rpartition("=")[::2] for one in given)
    if len(given) > 1:
        raise GrainwireError("give one --device NAME, or --device METRIC=NAME for each metric")
    return given[0] if given else None


@command(
    "goal add",
    "Fasten --until torque==5",
    option("description TEXT"),
    option("--goal-key TEXT", "the same key always gives the same goal"),
    option(
        "--until CRITERION",
        "when it is met, such as '4.8 <= torque <= 5.2'; may be repeated",
        **MANY,
    ),
    option("--window SECONDS", "how old a reading may be (default: 60)", type=seconds),
    option("--namespace", "judge only this namespace's readings"),
    option("--device NAME", "judge only this device's readings"),
    option("--priority N", "from 1, the most urgent, to 5", type=count),
    option("--parent GOAL", "a goal that it serves; may be repeated", **MANY),
    option("--after GOAL", "a goal to satisfy first; may be repeated", **MANY),
    option("--workflow TRIGGER", "a workflow that achieves it; may be repeated", **MANY),
    option("--rollback TRIGGER", "a workflow to run if it fails; may be repeated", **MANY),
    *AS_ROBOT,
)
def goal_add(options: Namespace) -> None:
    """Set a goal."""
    if not options.until and (options.window or options.namespace):
        raise GrainwireError("--window and --namespace are for the criteria of --until")
    window = options.window and max(1, round(options.window * 1000))
    more = {"window_ms": window, "measurement_ns": options.namespace}
    terms: Terms = {
        "key": options.goal_key,
        "until": [one.fields() | more for one in criteria_of(options.until)],
        "device": options.device,
        "priority": options.priority,
        "parents": options.parent,
        "after": options.after,
        "workflow": options.workflow,
        "rollback": options.rollback,
    }
    with logbook(options) as log:
        print(declare(log, options.description, terms, None, "user_explicit"))


@command(
    "goal list",
    "--json",
    option(
        "--state",
        "only goals in this state",
        choices=["open", "active", "suspended", "satisfied", "failed", "withdrawn"],
    ),
    AS_JSON,
)
def goal_list(options: Namespace) -> None:
    """List the goals as a tree."""
    with existing_storage(options) as storage:
        goals = list_goals(storage, options.state)
    if options.json:
        print(to_json(goals, indent=2))
    elif goals:
        print_table(("address", "state", "priority", "goal", "note"), list(_tree(goals)))
    else:
        print("no goals", file=sys.stderr)


def _tree(goals: list[dict[str, Any]]) -> Iterator[tuple[object, ...]]:
    """A goal with several parents stands under each, and its own sub-goals under the first."""
    listed, seen = {goal["address"]: goal for goal in goals}, set()
    tops = [goal for goal in goals if not listed.keys() & goal["parents"]]
    stack = [(0, goal) for goal in reversed(tops + [g for g in goals if g not in tops])]
    while stack:
        depth, goal = stack.pop()
        if depth or goal["address"] not in seen:
            note = goal["reason"] or " and ".join(goal["criteria"])
            note = f"delegated to {goal['delegate_to']} {note}" if goal["delegate_to"] else note
            state = goal["state"] + " (blocked)" * (goal["blocked"] and goal["state"] == "active")
            name = "  " * depth + goal["description"]
            name += f" (key {goal['key']})" if goal["key"] else ""
            yield goal["address"][:SHORT], state, goal["priority"], name, note
        if goal["address"] not in seen:
            seen.add(goal["address"])
            stack += [(depth + 1, listed[a]) for a in reversed(goal["children"]) if a in listed]


@command("goal check", "3f9a1c22 --device wrench", GOAL, _DEVICE, AS_JSON)
def goal_check(options: Namespace) -> int:
    """Judge a goal on the latest readings; exit 0 only when it is met."""
    with required_storage(options) as storage:
        asked = (options.goal, _devices(options.device), now_ms())
        verdict = verdict_now(storage, *asked, storage.database.snapshot)
    print(to_json(verdict.data(), indent=2) if options.json else printable(verdict))
    if not verdict:
        print(f"grainwire: the goal's criteria are {verdict.state}", file=sys.stderr)
    return 0 if verdict else 1


def _change(options: Namespace, state: str) -> None:
    existing_folder(options).close()
    devices, evidence = _devices(getattr(options, "device", [])), getattr(options, "evidence", [])
    with logbook(options) as log:
        goal = goal_named(log.storage, options.goal)
        may_wait = getattr(options, "wait", None) and goal.state in OPEN
        if not may_wait or not transitions.satisfy_when_met(
            log, goal.address, devices, options.wait, options.reason, evidence
        ):
            transitions.ask_for(log, goal.address, state, options.reason, evidence, devices)
        print(goal_named(log.storage, goal.address).current)


@command(
    "goal satisfy",
    "3f9a1c22 --wait 30",
    GOAL,
    _DEVICE,
    option("--wait SECONDS", "how long to wait for its criteria", type=seconds),
    EVIDENCE,
    REASON,
    SIGNED,
)
def goal_satisfy(options: Namespace) -> None:
    """Mark a goal as achieved, by its criteria or with evidence."""
    _change(options, "satisfied")


@command("goal fail", "3f9a1c22 --reason shift", GOAL, EVIDENCE, REASON, SIGNED)
def goal_fail(options: Namespace) -> None:
    """Give a goal up."""
    _change(options, "failed")


@command("goal cancel", "3f9a1c22 --reason shift", GOAL, REASON, SIGNED)
def goal_cancel(options: Namespace) -> None:
    """Stop a goal's running step, and fail it as cancelled."""
    existing_folder(options).close()
    with logbook(options) as log:
        is_cancelled = transitions.cancel(log, options.goal, options.reason)
        goal = goal_named(log.storage, options.goal)
    if not is_cancelled:
        raise GrainwireError(f"{goal} is {goal.state} already")
    print(goal.current)


@command("goal suspend", "3f9a1c22 --reason shift", GOAL, REASON, SIGNED)
def goal_suspend(options: Namespace) -> None:
    """Pause a goal."""
    _change(options, "suspended")


@command("goal resume", "3f9a1c22 --reason shift", GOAL, REASON, SIGNED)
def goal_resume(options: Namespace) -> None:
    """Let a goal go on."""
    _change(options, "active")


@command(
    "goal delegate",
    "3f9a1c22 did:key:z6Mk",
    GOAL,
    option("did DID", "that robot's identity, from `grainwire key did`"),
    *AS_ROBOT,
)
def goal_delegate(options: Namespace) -> None:
    """Hand a goal to another robot."""
    with _robot(options) as robot:
        (goal := robot.find(options.goal)).delegate(options.did)
        print(goal.current)


@command(
    "goal export", "3f9a1c22 job.mg", GOAL, FILE, switch("--overwrite", "replace FILE"), *AS_ROBOT
)
def goal_export(options: Namespace) -> None:
    """Write a goal and all that it rests on to a signed .mg file."""
    if options.file.exists() and not options.overwrite:
        raise GrainwireError(f"{options.file} exists: name a new file, or add --overwrite")
    with _robot(options) as robot:
        robot.find(options.goal).export(options.file)
        print(f"wrote {options.file}, signed by {robot.did}")


@command("goal receive", "job.mg", FILE, *AS_ROBOT)
def goal_receive(options: Namespace) -> None:
    """Verify and store a delegation, a result or a hand-over."""
    with _robot(options) as robot:
        for goal in robot.receive(options.file):
            print(f"{goal.address}  {printable(goal.state)}  {printable(goal.description)}")


@command(
    "goal trust", "did:key:z6Mk", option("did DID", nargs="?"), switch("--off", "stop trusting it")
)
def goal_trust(options: Namespace) -> None:
    """Accept goals from an identity, or list the trusted ones."""
    if options.off and not options.did:
        raise GrainwireError("--off needs the DID to trust no longer")
    with DataFolder(data_path(options)) if options.did else existing_storage(options) as folder:
        if options.did:
            delegation.set_trust(folder, options.did, not options.off)
        print("\n".join(map(printable, delegation.trusted(folder))) or "nobody is trusted")
