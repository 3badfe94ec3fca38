"""`device rename`, `edit`, `replace` and `remove`."""

import sys
from argparse import Namespace

from ...ingest.foreign.source import is_board
from ...ingest.frames import parse_health
from ...oms.errors import GrainwireError, nearest, printable
from ...provision import enrol
from ...provision.replacement import replace_board
from ...store.sqlite import removal
from ..options import NAME, asked_by, required_folder
from ..parser import MANY, command, option, switch
from .devices import BOARD, CONFIG, DEFAULT_CONFIG, FACTS, board_settings, say_where


@command("device rename", "boiler cellar", option("old OLD"), option("new NEW"))
def device_rename(options: Namespace) -> None:
    """Rename a device; its history follows, and its board needs no change."""
    with required_folder(options) as folder:
        folder.devices.rename(options.old, options.new)
    print(f"{options.old} is now {options.new}")


@command(
    "device edit",
    "boiler --place cellar",
    NAME,
    *FACTS,
    option("--untag TAG", "take this tag off; may be repeated", **MANY),
)
def device_edit(options: Namespace) -> None:
    """Change a device's place, pose or tags from now on; an empty text takes one away."""
    given = (options.place, options.pose, options.pose_frame)
    if given == (None, None, None) and not (options.tag or options.untag):
        raise GrainwireError("say what changes: --place, --pose, --pose-frame, --tag or --untag")
    with required_folder(options) as folder, folder.database.transaction():
        device = folder.devices.named(options.name)
        for tag in set(options.untag) - set(device.tags):
            raise GrainwireError(f"{device.name} has no tag {tag!r}{nearest(tag, device.tags)}")
        tags = [tag for tag in (*device.tags, *options.tag) if tag not in options.untag]
        folder.devices.update(device := enrol.moved(device, *given, tags))
    placing = device.placing
    facts = (
        f"{name} {value}"
        for name, value in zip(("place", "pose", "frame"), placing, strict=False)
        if value
    )
    said = "; ".join([*facts, *([f"tags {', '.join(placing.tags)}"] if placing.tags else [])])
    print(printable(f"from now on, {device.name} has {said or 'no place, pose or tags'}"))


@command(
    "device replace",
    "boiler --config grainlet.json",
    NAME,
    option("--link", "the new board's link, if it differs"),
    CONFIG,
    *BOARD,
)
def device_replace(options: Namespace) -> None:
    """Give a device a new board, with one unbroken series; the old board's key ends at once."""
    with required_folder(options) as folder:
        old = folder.devices.named(options.name)
        device = enrol.relinked(old, options.link) if options.link else old
        settings = board_settings(options, options.link or device.link)
        if options.pin or options.ca or device.link != old.link:
            settings |= enrol.trust_settings(folder, device.link, options.pin, options.ca)
        path = options.config or (DEFAULT_CONFIG if is_board(device) else None)
        last = folder.boots.latest(device.id)
        config = replace_board(folder, device, path, settings, asked_by())
        is_calibrated = any(one.device == device.name for one in folder.corrections())
    print(f"{device.name} has a key for its new board; the old board's no longer counts")
    say_where(config, path)
    if backlog := parse_health(last.health if last else None).get("backlog"):
        print(f"note: when last heard, the old board had {backlog} readings yet to deliver")
    if is_calibrated:
        print("note: its sensors' corrections go on; `grainwire undo` lists them")


@command("device remove", "boiler --yes", NAME, switch("--yes", "do not ask"))
def device_remove(options: Namespace) -> None:
    """Remove a device and all its readings for good, on the hub too."""
    with required_folder(options) as folder:
        loss = f"{options.name} and its {removal.holdings(folder, options.name).size:,} readings"
        if not options.yes:
            if not sys.stdin.isatty():
                raise GrainwireError(f"this would remove {loss} for good: add --yes to go ahead")
            if input(f"Remove {loss} for good? [y/N] ").strip().lower() not in ("y", "yes"):
                raise GrainwireError("nothing was removed")
        count = removal.remove_device(folder, options.name)
    print(f"removed {options.name} and its {count:,} readings; backups and exports keep theirs")
