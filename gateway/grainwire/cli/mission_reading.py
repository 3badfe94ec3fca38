"""`trace`, `workflows`, `checkpoint` and `capture`."""

import sys
from argparse import Namespace

from ..mission import checkpoints, drawing, tracing
from ..mission.goals import goal_named
from ..mission.logbook import Logbook
from ..mission.observations import captured
from ..mission.records import SHORT
from ..mission.workflows import with_trigger
from ..oms.errors import GrainwireError
from ..store.mission_needs import checkpoints_last_stored_first
from ..store.times import format_time, parse_time
from .options import existing_folder, local_folder, required_folder
from .output import print_table, to_json


def trace(options: Namespace) -> None:
    with required_folder(options) as folder:
        tree = tracing.trace(folder, options.address, options.depth, options.limit)
    if options.format == "json":
        print(to_json(tree, indent=2))
    else:
        print(*(drawing.as_dot if options.format == "dot" else drawing.as_text)(tree), sep="\n")


def workflows(options: Namespace) -> None:
    with existing_folder(options) as folder:
        found = with_trigger(folder, options.trigger)
    if found:
        rows = [(one.address[:SHORT], one.trigger, ", ".join(one.steps)) for one in found]
        print_table(("address", "trigger", "steps"), rows)
    else:
        print("no workflows", file=sys.stderr)


def checkpoint(options: Namespace) -> None:
    with local_folder(options) as folder:
        robot = options.robot
        if not (robot or options.goal):
            last = next(checkpoints_last_stored_first(folder), None)
            robot = last and checkpoints.Checkpoint.of(last.grain).robot
        goal = goal_named(folder, options.goal) if options.goal else None
        found = checkpoints.latest(Logbook(folder), goal, robot)
    if found is None:
        raise GrainwireError("there is no such checkpoint")
    print(to_json(found._asdict(), indent=2))


def capture(options: Namespace) -> None:
    since = None if options.since is None else parse_time(options.since)
    with existing_folder(options) as folder:
        found = captured(folder, options.group, since)
    if options.json:
        for one in found:
            print(to_json({"content_address": one.address, "grain": one.fields}))
    elif found:
        rows = [
            (format_time(one.time_ms), one.fields.get("frame_id"), one, one.address[:SHORT])
            for one in found
        ]
        print_table(("time", "frame", "observation", "address"), rows)
    else:
        print("nothing is in that sync group", file=sys.stderr)
