"""The options of `tail`, of what the gateway sends on, and of its settings file."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from .arguments import command, count


def pairs(text: str) -> dict[str, str]:
    """What a table holds in the settings file."""
    try:
        return dict(word.split("=", 1) for word in shlex.split(text))
    except ValueError:
        raise argparse.ArgumentTypeError("write it as 'KEY=VALUE KEY=VALUE ...'") from None


def add_commands(commands: Any) -> None:
    summary = "print the last readings, and each new one as it is stored"
    add = command(commands, "tail", "tail:tail", summary, "tail --device boiler")
    add("--device", metavar="NAME", help="from this device")
    add("--observer", metavar="ID", help="from this sensor")
    add("--type", help="of this sensor type, such as temperature")
    add("--namespace", help="in this namespace")
    add(
        "--lines", "-n", metavar="N", type=count, default=10, help="stored ones first (default: 10)"
    )
    add("--limit", metavar="N", type=count, help="end after so many new ones")
    add("--format", choices=["table", "jsonl", "csv"], default="table", help="default: table")
    summary = "print the embedded broker's login for Home Assistant, Node-RED and the like"
    add = command(commands, "broker-login", "outlet:broker_login", summary, "broker-login")
    add("--new", action="store_true", help="change the password; the old one ends at once")


def add_gateway_options(add: Any) -> None:
    for option, prefix, summary in (
        ("--home-assistant", "homeassistant", "announce the sensors by MQTT discovery"),
        ("--json-topics", "readings", "publish each reading as JSON on PREFIX/DEVICE/SENSOR"),
    ):
        add(option, metavar="PREFIX", nargs="?", const=prefix, help=f"{summary} (PREFIX: {prefix})")
    add(
        "--rule",
        metavar="'KEY=VALUE ...'",
        type=pairs,
        action="append",
        help="such as 'device=boiler silent=10m topic=alerts'; may be repeated",
    )
    add(
        "--config",
        metavar="FILE",
        type=Path,
        dest="settings_file",
        help="these options in TOML (default: grainwire.toml in the data folder)",
    )
