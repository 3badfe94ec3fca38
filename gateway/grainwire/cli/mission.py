"""`goal`, and `demo mission`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..mission import delegation, transitions
from ..mission.criteria import criteria_of
from ..mission.declaring import Terms, declare
from ..mission.goals import goal_named, list_goals
from ..mission.judging import Devices
from ..mission.logbook import Logbook
from ..mission.records import SHORT
from ..mission.robot import Robot
from ..oms.did import SigningKey
from ..oms.errors import GrainwireError
from ..store.folder import DataFolder
from ..store.mission_goals import OPEN
from ..store.wall_clock import now_ms
from .options import data_path, existing_folder, local_folder, required_folder
from .output import print_table, printable, to_json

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
        local_folder(options).close()
    return Robot(data_path(options), options.robot, key=key_of(options))


def _devices(given: list[str]) -> Devices:
    if given and all("=" in one for one in given):
        return dict(one.rpartition("=")[::2] for one in given)
    if len(given) > 1:
        raise GrainwireError("give one --device NAME, or --device METRIC=NAME for each metric")
    return given[0] if given else None


def add(options: Namespace) -> None:
    if not options.until and (options.window or options.namespace):
        raise GrainwireError("--window and --namespace are for the criteria of --until")
    window = options.window and max(1, round(options.window * 1000))
    more = {"window_ms": window, "measurement_ns": options.namespace}
    terms: Terms = {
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


def show(options: Namespace) -> None:
    with existing_folder(options) as folder:
        goals = list_goals(folder, options.state)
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
            yield goal["address"][:SHORT], state, goal["priority"], name, note
        if goal["address"] not in seen:
            seen.add(goal["address"])
            stack += [(depth + 1, listed[a]) for a in reversed(goal["children"]) if a in listed]


def check(options: Namespace) -> int:
    with required_folder(options) as folder, folder.database.snapshot():
        verdict = goal_named(folder, options.goal).verdict(_devices(options.device), now_ms())
    print(to_json(verdict.data(), indent=2) if options.json else printable(verdict))
    if not verdict:
        print(f"grainwire: the goal's criteria are {verdict.state}", file=sys.stderr)
    return 0 if verdict else 1


def _change(options: Namespace, state: str) -> None:
    local_folder(options).close()
    devices, evidence = _devices(getattr(options, "device", [])), getattr(options, "evidence", [])
    with logbook(options) as log:
        goal = goal_named(log.folder, options.goal)
        may_wait = getattr(options, "wait", None) and goal.state in OPEN
        if not may_wait or not transitions.satisfy_when_met(
            log, goal.address, devices, options.wait, options.reason, evidence
        ):
            transitions.ask_for(log, goal.address, state, options.reason, evidence, devices)
        print(goal_named(log.folder, goal.address).current)


def satisfy(options: Namespace) -> None:
    _change(options, "satisfied")


def fail(options: Namespace) -> None:
    _change(options, "failed")


def suspend(options: Namespace) -> None:
    _change(options, "suspended")


def resume(options: Namespace) -> None:
    _change(options, "active")


def delegate(options: Namespace) -> None:
    with _robot(options) as robot:
        (goal := robot.find(options.goal)).delegate(options.did)
        print(goal.current)


def export(options: Namespace) -> None:
    if options.file.exists() and not options.overwrite:
        raise GrainwireError(f"{options.file} exists: name a new file, or add --overwrite")
    with _robot(options) as robot:
        robot.find(options.goal).export(options.file)
        print(f"wrote {options.file}, signed by {robot.did}")


def receive(options: Namespace) -> None:
    with _robot(options) as robot:
        for goal in robot.receive(options.file):
            print(f"{goal.address}  {printable(goal.state)}  {printable(goal.description)}")


def trust(options: Namespace) -> None:
    if options.off and not options.did:
        raise GrainwireError("--off needs the DID to trust no longer")
    with DataFolder(data_path(options)) if options.did else existing_folder(options) as folder:
        if options.did:
            delegation.set_trust(folder, options.did, not options.off)
        print("\n".join(map(printable, delegation.trusted(folder))) or "nobody is trusted")


def demo(options: Namespace) -> None:
    from ..demo.mission import show
    from .http import page

    show(options.data, page(options))
