"""The options of the commands of missions."""

from pathlib import Path
from typing import Any

from .arguments import command, count, group, seconds

_STATES = ["open", "active", "suspended", "satisfied", "failed", "withdrawn"]


def _signed(add: Any) -> None:
    add("--key", metavar="FILE", type=Path, help="to sign with (default: this store's own key)")


def _as_robot(add: Any) -> None:
    add("--robot", metavar="NAME", help="the robot that it is for")
    _signed(add)


def _on_goal(actions: Any, name: str, handler: str, summary: str, example: str = "") -> Any:
    add = command(actions, name, f"mission:{handler}", summary, f"goal {name} 3f9a1c22 {example}")
    add("goal", metavar="GOAL", help="its address, or the first 8 digits or more")
    return add


def _add_goal_commands(commands: Any) -> None:
    actions = group(commands, "goal", "set, judge, change and delegate a robot's goals")
    add = command(actions, "add", "mission:add", "set a goal", "goal add Fasten --until torque==5")
    add("description", metavar="TEXT")
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--until", metavar="CRITERION", **many, help="such as '4.8 <= torque <= 5.2'")
    add("--window", metavar="SECONDS", type=seconds, help="how old a reading may be (default: 60)")
    add("--namespace", help="that the readings must be in")
    add("--device", metavar="NAME", help="that the readings must come from")
    add("--priority", metavar="N", type=count, help="from 1, the most urgent, to 5")
    add("--parent", metavar="GOAL", **many, help="a goal that it serves; may be repeated")
    add("--after", metavar="GOAL", **many, help="a goal to satisfy first; may be repeated")
    add("--workflow", metavar="TRIGGER", **many, help="that achieves it, by trigger or address")
    add("--rollback", metavar="TRIGGER", **many, help="a workflow to run if it fails")
    _as_robot(add)
    add = command(actions, "list", "mission:show", "list the goals as a tree", "goal list --json")
    add("--state", choices=_STATES, help="only these; open is active or suspended")
    add("--json", action="store_true", help="as JSON")
    device = "the board, where the goal names none; as METRIC=NAME, it may be repeated"
    summary = "judge a goal on the latest readings; exit 0 only when it is met"
    add = _on_goal(actions, "check", "check", summary, "--device wrench")
    add("--device", metavar="NAME", **many, help=device)
    add("--json", action="store_true", help="as JSON")
    summary = "satisfy a goal, by its criteria or with evidence"
    add = _on_goal(actions, "satisfy", "satisfy", summary, "--wait 30")
    add("--device", metavar="NAME", **many, help=device)
    add("--wait", metavar="SECONDS", type=seconds, help="for its criteria to be met")
    changes = {"fail": "give a goal up", "suspend": "pause a goal", "resume": "let a goal go on"}
    adds = [add, *(_on_goal(actions, n, n, s, "--reason shift") for n, s in changes.items())]
    for add in adds[:2]:
        add("--evidence", metavar="ADDRESS", **many, help="a grain that shows it; may be repeated")
    for add in adds:
        add("--reason", metavar="TEXT", help="why")
        _signed(add)
    _add_delegation_commands(actions)


def _add_delegation_commands(actions: Any) -> None:
    add = _on_goal(actions, "delegate", "delegate", "hand a goal to another robot", "did:key:z6Mk")
    add("did", metavar="DID", help="as `grainwire key did` prints it there")
    adds = [add]
    summary = "write a goal and all that it rests on to a signed .mg file"
    adds.append(add := _on_goal(actions, "export", "export", summary, "job.mg"))
    add("file", metavar="FILE", type=Path)
    add("--overwrite", action="store_true", help="replace FILE")
    summary = "verify and store a delegation, a result or a hand-over"
    adds.append(
        add := command(actions, "receive", "mission:receive", summary, "goal receive job.mg")
    )
    add("file", metavar="FILE", type=Path)
    for add in adds:
        _as_robot(add)
    summary = "take goals from a DID, or list those that are trusted"
    add = command(actions, "trust", "mission:trust", summary, "goal trust did:key:z6Mk")
    add("did", metavar="DID", nargs="?")
    add("--off", action="store_true", help="no longer")


def _add_rule_commands(commands: Any) -> None:
    actions = group(commands, "rule", "lay down and list safety rules")
    summary = "lay down a safety rule; nobody can change it but those of --changed-by"
    example = "rule add Gently --limit force==0"
    add = command(actions, "add", "mission_rules:add", summary, example)
    add("text", metavar="TEXT")
    add("--limit", metavar="CRITERION", action="append", help="such as 'force <= 50'")
    add("--changed-by", metavar="DID", action="append", default=[], help="who may change it")
    add("--reason", metavar="TEXT", help="why it is protected")
    _as_robot(add)
    summary = "replace a rule, with the key of someone who may"
    example = "rule change 3f9a1c22 Slowly --key engineer.pem"
    add = command(actions, "change", "mission_rules:change", summary, example)
    add("rule", metavar="RULE", help="its address, or the first 8 digits or more")
    add("text", metavar="TEXT")
    add("--limit", metavar="CRITERION", action="append", help="(default: those that it has)")
    add("--key", metavar="FILE", type=Path, help="a private key in PEM")
    add = command(actions, "list", "mission_rules:show", "list those in force", "rule list")
    add("--json", action="store_true", help="as JSON")


def _add_content_commands(commands: Any) -> None:
    actions = group(commands, "content", "keep images, point clouds, meshes and audio")
    summary = "store a file, and print its content reference"
    add = command(
        actions, "put", "mission_content:put", summary, "content put a.pcd --sensor lidar"
    )
    add("file", metavar="FILE", help="or - for standard input")
    add("--modality", help="such as image or point_cloud (default: by the file's name)")
    add("--mime-type", metavar="TYPE", help="(default: by the file's name)")
    add("--sensor", metavar="ID", help="record an observation that refers to it, so that it stays")
    add("--sync-group", metavar="NAME", help="of that observation")
    summary = "check content, and write it out"
    add = command(actions, "get", "mission_content:get", summary, "content get URI --out a.pcd")
    add("uri", metavar="URI", help="cas://sha256: and 64 digits")
    add("--out", metavar="FILE", type=Path, help="(default: standard output)")
    command(actions, "list", "mission_content:show", "list what is stored", "content list")
    summary = "remove the content that no grain refers to"
    add = command(actions, "collect", "mission_content:collect", summary, "content collect")
    add("--grace", metavar="SECONDS", type=count, default=3600, help="spare newer (default: 3600)")


def add_commands(commands: Any) -> None:
    _add_goal_commands(commands)
    _add_rule_commands(commands)
    _add_content_commands(commands)
    summary = "show why something happened, back to the boards' own bytes"
    add = command(
        commands, "trace", "mission_reading:trace", summary, "trace 3f9a1c22 --format dot"
    )
    add("address", metavar="ADDRESS", help="of any grain, or its first 8 digits or more")
    add("--format", choices=["text", "json", "dot"], default="text", help="default: text")
    add("--depth", metavar="N", type=count, default=100, help="at most so many levels")
    add("--limit", metavar="N", type=count, default=2000, help="and grains (default: 2000)")
    summary = "list the workflows in force"
    add = command(commands, "workflows", "mission_reading:workflows", summary, "workflows")
    add("trigger", metavar="TRIGGER", nargs="?")
    summary = "print the checkpoint that a robot would resume from, as JSON"
    example = "checkpoint --robot arm-7"
    add = command(commands, "checkpoint", "mission_reading:checkpoint", summary, example)
    add("--robot", metavar="NAME", help="(default: the one that saved last)")
    add("--goal", metavar="GOAL", help="the latest for this goal")
    summary = "list all that boards and the host observed in a sync group"
    add = command(commands, "capture", "mission_reading:capture", summary, "capture grasp-1")
    add("group", metavar="SYNC_GROUP")
    add("--since", metavar="TIME", help="as for query")
    add("--json", action="store_true", help="a line of JSON each, as for query")
