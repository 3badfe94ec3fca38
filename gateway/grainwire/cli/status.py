"""`status`."""

from argparse import Namespace
from typing import Any

from ..advice import for_device, for_fleet
from ..status import status
from ..store.times import format_time
from .options import existing_folder
from .output import print_table, to_json


def show(options: Namespace) -> None:
    with existing_folder(options) as folder:
        found = status(folder)
    if options.json:
        print(to_json(found, indent=2))
        return
    gateway = found["gateway"]
    if not gateway["is_hub"]:
        print("gateway:", "; ".join(gateway["links"]) if gateway["running"] else "not running")
    if gateway.get("trouble"):
        print(f"trouble: {gateway['trouble']}; boards keep their readings meanwhile")
    if gateway.get("clock_doubt"):
        print(f"clock: {gateway['clock_doubt']}; new readings may wait for their time")
    counts = ("stored", "quarantined", "lost")
    print("readings:", ", ".join(f"{found[name]} {name}" for name in counts))
    if found["waiting"]:
        print(f"  {found['waiting']} of the stored wait for their time, and are not in queries yet")
    for reason, count in found["rejected"].items():
        print(f"dropped: {count} x {reason}")
    if "hub" in found:
        print(f"hub: {found['hub']['unsent_entries']} entries of the audit chain are not yet sent")
    for advice in for_fleet(found):
        print(advice.text, advice.action)
    if not found["devices"]:
        print("no devices yet: plug in a board and run `grainwire flash NAME`")
        return
    print()
    headings = ("device", "state", "last seen", *counts, "restarts", "backlog", "faults", "clock")
    print_table(headings, [_row(device, counts) for device in found["devices"]])
    for device in found["devices"]:
        for gap in device["gaps"]:
            where = f"from number {gap['first_seq']} of boot {gap['boot']}"
            print(f"gap: {device['name']} lost {gap['size']} readings, {where}")
        for advice in for_device(device, gateway["running"]):
            if advice.level != "note":
                print(f"{device['name']}: {advice.text} {advice.action}")


def _state(device: dict[str, Any]) -> str:
    if device["revoked"]:
        return "revoked"
    if "gateway" in device:
        return f"on {device['gateway']}"
    if device["online"] is None:
        return "imported" if device["link"] == "file" else "plain"
    return "online" if device["online"] else "offline"


def _row(device: dict[str, Any], counts: tuple[str, ...]) -> tuple[object, ...]:
    return (
        device["name"],
        _state(device),
        format_time(device["seen_ms"])[:19] + "Z" if device["seen_ms"] else "never",
        *(device[name] for name in counts),
        device["restarts"],
        device["health"].get("backlog"),
        device["health"].get("faults"),
        device["clock"],
    )
