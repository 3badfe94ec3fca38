"""`rule`, `content`, `trace`, `workflows`, `checkpoint` and `capture`."""

import shutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from ...downlink.limits import list_limits
from ...mission import checkpoints, rules, traces
from ...mission.attachments import Attachments
from ...mission.goal_graph import goal_named
from ...mission.logbook import Logbook
from ...mission.observations import captured, observe
from ...mission.records import SHORT
from ...mission.workflows import with_trigger
from ...oms.errors import GrainwireError
from ...store.breaches import list_breaches
from ...store.content import SCHEME, digest_of
from ...store.criteria import criteria_of
from ...store.files import replacing
from ...store.replication import EVERYONE
from ...store.sqlite.folder import DataFolder
from ...times import format_time, parse_time
from ..options import (
    AS_JSON,
    AS_JSON_LINES,
    data_path,
    existing_folder,
    existing_storage,
    required_storage,
)
from ..output import print_table, to_json
from ..parser import MANY, command, count, option
from .goals import AS_ROBOT, REASON, key_of, logbook

_ON_DEVICE = option("--device NAME", "apply the limit to this device only")


def _limits(folder: DataFolder, options: Namespace) -> list[dict[str, Any]]:
    if options.device and not options.limit:
        raise GrainwireError("--device says where --limit applies: give that too")
    device = options.device and folder.devices.named(options.device).name
    return [one._replace(device=device).fields() for one in criteria_of(options.limit)]


@command(
    "rule add",
    "Gently --limit force==0",
    option("text TEXT"),
    option(
        "--limit CRITERION",
        "a limit on readings, such as 'force <= 50'; may be repeated",
        action="append",
    ),
    _ON_DEVICE,
    option(
        "--changed-by DID",
        "an identity that may change it, as nobody else can; may be repeated",
        **MANY,
    ),
    REASON,
    *AS_ROBOT,
)
def rule_add(options: Namespace) -> None:
    """Lay down a safety rule."""
    key = key_of(options)
    with DataFolder(data_path(options)) as folder:
        subject = options.robot or EVERYONE
        terms = (_limits(folder, options), options.changed_by, options.reason, key)
        print(rules.lay_down(Logbook(folder), options.text, subject, *terms).address)


@command(
    "rule change",
    "3f9a1c22 Slowly --key engineer.pem",
    option("rule RULE", "the rule's address"),
    option("text TEXT"),
    option(
        "--limit CRITERION",
        "a new limit, in place of the old ones; may be repeated",
        action="append",
    ),
    _ON_DEVICE,
    option("--key FILE", "a private key in PEM", type=Path),
)
def rule_change(options: Namespace) -> None:
    """Replace a rule, with the key of someone who may."""
    key = key_of(options)
    with existing_folder(options) as folder:
        limits = _limits(folder, options)
        new = rules.change_rule(Logbook(folder), options.rule, options.text, limits, key)
    print(new.address)


@command("rule list", "", AS_JSON)
def rule_list(options: Namespace) -> None:
    """List the safety rules in force."""
    with existing_storage(options) as storage:
        found = rules.list_rules(storage)
    rows = [
        (r["address"][:SHORT], r["mode"], r["subject"], r["relation"], rules.with_limits(r))
        for r in found
    ]
    if options.json:
        print(to_json(found, indent=2))
    elif rows:
        print_table(("address", "mode", "subject", "relation", "rule"), rows)
    else:
        print("no safety rule is in force", file=sys.stderr)


@command("rule limits", "", AS_JSON)
def rule_limits(options: Namespace) -> None:
    """Show the sensors that each limit is on, and whether their boards hold it."""
    with existing_folder(options) as folder:
        found = list_limits(folder)
    rows = [
        (
            one["rule"][:SHORT],
            one["limit"],
            one["device"],
            ".".join(filter(None, (one["sensor"], one["channel"]))) or None,
            ": ".join(filter(None, (one["state"], one["why"]))),
        )
        for one in found
    ]
    if options.json:
        print(to_json(found, indent=2))
    elif rows:
        print_table(("rule", "limit", "device", "sensor", "state"), rows)
    else:
        print("no rule in force has a limit", file=sys.stderr)


@command(
    "rule breaches",
    "--since 1d",
    option("--since TIME", "from this time on"),
    option("--limit N", "only the newest N (default: 100)", type=count, default=100),
    AS_JSON,
)
def rule_breaches(options: Namespace) -> None:
    """List the readings that broke a limit, newest first."""
    with existing_storage(options) as storage:
        since = options.since and parse_time(options.since, None, storage.settings.zone())
        found = list_breaches(storage, options.limit, since)
    if options.json:
        print(to_json(found, indent=2))
    elif found:
        rows = [(one["time"], one["address"][:SHORT], one["text"]) for one in found]
        print_table(("time", "address", "breach"), rows)
    else:
        print("no breach is recorded", file=sys.stderr)


@command(
    "content put",
    "a.pcd --sensor lidar",
    option("file FILE", "the file, or - for standard input"),
    option("--modality", "what it is, such as image (default: by its name)"),
    option("--mime-type TYPE", "its media type (default: by its name)"),
    option("--sensor ID", "record it as this sensor's observation, so that it is kept"),
    option("--sync-group NAME", "that observation's sync group"),
)
def content_put(options: Namespace) -> None:
    """Store a file, and print its content reference."""
    if options.sync_group and not options.sensor:
        raise GrainwireError("--sync-group is for the observation of --sensor")
    source = sys.stdin.buffer if options.file == "-" else options.file
    with logbook(options) as log:
        reference = Attachments(log).put(source, options.modality, options.mime_type)
        if options.sensor is not None:
            more = {"content_refs": [reference], "sync_group": options.sync_group}
            observe(
                log, options.sensor, None, None, more | {"observer_type": reference["modality"]}
            )
    print(to_json(reference))
    if not options.sensor:
        print("note: it is collected unless a grain refers to it within an hour", file=sys.stderr)


@command(
    "content get",
    "URI --out a.pcd",
    option("uri URI", "cas://sha256: and 64 digits"),
    option("--out FILE", "where to write it (default: standard output)", type=Path),
)
def content_get(options: Namespace) -> None:
    """Check content, and write it out."""
    if options.out and options.out.exists():
        raise GrainwireError(f"{options.out} exists: name a new file")
    if not options.out and sys.stdout.isatty():
        raise GrainwireError("content is bytes: name a file with --out, or send it to a pipe")
    with existing_folder(options) as folder, folder.content.open(digest_of(options.uri)) as file:
        if options.out:
            with replacing(options.out) as partial, partial.open("wb") as target:
                shutil.copyfileobj(file, target)
        else:
            shutil.copyfileobj(file, sys.stdout.buffer)


@command("content list", "")
def content_list(options: Namespace) -> None:
    """List the stored content."""
    with existing_folder(options) as folder:
        rows = [
            (SCHEME + one, folder.content.size(one), "yes" if folder.grains.is_cited(one) else "no")
            for one in folder.content.digests()
        ]
    print_table(("uri", "bytes", "referred to"), rows)


@command(
    "content collect",
    "",
    option(
        "--grace SECONDS", "keep what is newer than this (default: 3600)", type=count, default=3600
    ),
)
def content_collect(options: Namespace) -> None:
    """Remove the content that no grain refers to."""
    with existing_folder(options) as folder:
        print(f"freed {sum(folder.content.collect(options.grace))} bytes")


@command(
    "trace",
    "3f9a1c22 --format dot",
    option("address ADDRESS", "any grain's address; its first 8 digits will do"),
    option(
        "--format", "how to print (default: text)", choices=["text", "json", "dot"], default="text"
    ),
    option("--depth N", "at most N levels (default: 100)", type=count, default=100),
    option("--limit N", "at most N grains (default: 2000)", type=count, default=2000),
)
def trace(options: Namespace) -> None:
    with required_storage(options) as storage:
        tree = traces.trace(storage, options.address, options.depth, options.limit)
    if options.format == "json":
        print(to_json(tree, indent=2))
    else:
        print(*(traces.as_dot if options.format == "dot" else traces.as_text)(tree), sep="\n")


@command("workflows", "", option("trigger TRIGGER", nargs="?"))
def workflows(options: Namespace) -> None:
    with existing_storage(options) as storage:
        found = with_trigger(storage, options.trigger)
    if found:
        rows = [(one.address[:SHORT], one.trigger, ", ".join(one.steps)) for one in found]
        print_table(("address", "trigger", "steps"), rows)
    else:
        print("no workflows", file=sys.stderr)


@command(
    "checkpoint",
    "--robot arm-7",
    option("--robot NAME", "whose (default: the robot that saved last)"),
    option("--goal GOAL", "the latest for this goal"),
)
def checkpoint(options: Namespace) -> None:
    with existing_folder(options) as folder:
        robot = options.robot
        if not (robot or options.goal):
            last = next(folder.grains.checkpoints(), None)
            robot = last and checkpoints.Checkpoint.of(last.grain).robot
        goal = goal_named(folder, options.goal) if options.goal else None
        found = checkpoints.latest(Logbook(folder), goal, robot)
    if found is None:
        raise GrainwireError("there is no such checkpoint")
    print(to_json(found._asdict(), indent=2))


@command(
    "capture",
    "grasp-1",
    option("group SYNC_GROUP"),
    option("--since TIME", "from this time on"),
    AS_JSON_LINES,
)
def capture(options: Namespace) -> None:
    with existing_storage(options) as storage:
        since = options.since and parse_time(options.since, None, storage.settings.zone())
        found = captured(storage, options.group, since)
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
