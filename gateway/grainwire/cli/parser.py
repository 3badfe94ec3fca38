"""The commands and their options. This module imports nothing heavy, so that `--help` is quick."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

from . import fleet_parser, http_parser, mcp_parser, mission_parser, outlet_parser
from .arguments import command, count, filter_options, group, seconds
from .store_parser import add_store_commands


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(r"(\w+://)\S*(?:@|password=)\S*", r"\1...", message)  # no secret is echoed
        self.exit(2, f"{self.prog}: {message} (see `{self.prog} --help`)\n")


class _Unbuilt:
    """Stands for each command's parser in the list of commands. Building them doubles the wait."""

    def __init__(self, **_: Any) -> None:
        pass

    def __getattr__(self, _name: str) -> Any:
        return lambda *_, **__: self


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from grainlet import __version__

        print(f"grainwire {__version__}")
        parser.exit()


def _password_option(add: Any) -> None:
    add(
        "--broker-password-file",
        metavar="FILE",
        type=Path,
        help="holds the password for mqtt://USER@HOST (default: GRAINWIRE_BROKER_PASSWORD)",
    )


def _gateway_options(add: Any) -> None:
    add("--broker", metavar="URL", help="your own broker: mqtt[s]://[USER@]HOST:PORT")
    _password_option(add)
    add("--broker-ca", metavar="FILE", type=Path, help="the CA of an mqtts:// broker")
    add("--serial", metavar="PORT", action="append", help="a port or a pattern; may be repeated")
    add("--baud", type=count, default=115200, help="for serial ports (default: 115200)")
    add("--listen", metavar="HOST:PORT|off", help="the embedded broker (default: 0.0.0.0:1883)")
    add("--listen-tls", metavar="HOST:PORT|off", help="the same with TLS (default: 0.0.0.0:8883)")
    add("--trust-clock", action="store_true", help="never doubt this host's clock")
    for part in (http_parser, outlet_parser, fleet_parser):
        part.add_gateway_options(add)


def _board_options(add: Any) -> None:
    add("--wifi", metavar="SSID", help="its password is GRAINWIRE_WIFI_PASSWORD, or asked for")
    add("--pin", metavar="FILE", type=Path, help="your mqtts:// broker's own certificate")
    add("--ca", metavar="FILE", type=Path, help="or its CA, for a board that sets its clock")
    _password_option(add)


def _fact_options(add: Any) -> None:
    add("--place", metavar="TEXT", help="where the device is, in words")
    add("--pose", metavar="X,Y,Z", help="where it is, in metres")
    add("--pose-frame", metavar="FRAME", help="the frame of the pose")
    add("--tag", action="append", default=[], help="for each of its readings; may be repeated")


def _add_device_commands(commands: Any) -> None:
    actions = group(commands, "device", "enrol, list, re-key and revoke devices")
    example = "device add boiler --link mqtt://192.0.2.10:1883 --config grainlet.json"
    add = command(
        actions, "add", "device:add", "enrol a board and write its configuration", example
    )
    add("name", metavar="NAME")
    add("--link", help="the board's view: mqtt[s]://[USER@]HOST:PORT, usb, uart:N or serial:PATH")
    add(
        "--plain", action="store_true", help="a device that publishes bare grains, with no grainlet"
    )
    add("--config", metavar="FILE", type=Path, help="where to write it (default: grainlet.json)")
    _board_options(add)
    _fact_options(add)
    add = command(actions, "list", "device:show", "list the enrolled devices", "device list")
    add("--json", action="store_true", help="as JSON")
    summary = "give a device a new key; the old one counts until the new one is used"
    example = "device rotate boiler --config grainlet.json"
    add = command(actions, "rotate", "device:rotate", summary, example)
    add("name", metavar="NAME")
    add("--config", metavar="FILE", type=Path, help="to write; its other settings are kept")
    _board_options(add)
    summary = "stop taking a device's readings, at once; those stored stay"
    add = command(actions, "revoke", "device:revoke", summary, "device revoke boiler")
    add("name", metavar="NAME")
    _board_options(fleet_parser.add_device_commands(actions))


def _add_reading_commands(commands: Any) -> None:
    example = "query --device boiler --since 10m --format csv"
    add = command(commands, "query", "read:query", "print grains, oldest first", example)
    filter_options(add)
    add("--limit", metavar="N", type=count, help="at most so many (default: 50 in a table)")
    add("--format", choices=["table", "jsonl", "csv"], default="table", help="default: table")
    add = command(commands, "get", "read:get", "print one grain", "get ADDRESS --raw > one.grain")
    add("address", metavar="ADDRESS")
    add("--raw", action="store_true", help="its bytes, not JSON")
    add = command(commands, "status", "status:show", "show devices and totals", "status --json")
    add("--json", action="store_true", help="as JSON")


def _add_upkeep_commands(commands: Any) -> None:
    summary = "remove old readings for good, to free space"
    add = command(commands, "prune", "upkeep:prune_old", summary, "prune --before 2026-01-01")
    add("--before", metavar="TIME", required=True, help="as for query's --since")
    actions = group(commands, "quarantine", "see and retry the readings that were refused")
    example = "quarantine list --device boiler"
    add = command(actions, "list", "upkeep:list_quarantine", "list them, with reasons", example)
    add("--device", metavar="NAME", help="of this device")
    add("--json", action="store_true", help="a line of JSON each, with the bytes")
    summary = "check them again, and store those that are valid now"
    add = command(actions, "replay", "upkeep:replay_quarantine", summary, "quarantine replay")
    add("--device", metavar="NAME", help="of this device")


def _add_provision_commands(commands: Any) -> None:
    summary = "enrol a connected board, and put library, configuration and program on it"
    add = command(commands, "flash", "provision:flash", summary, "flash boiler --wifi workshop")
    add("name", metavar="NAME")
    add("--port", metavar="PORT", help="its serial port (default: the one board on USB)")
    add("--board", help="a folder of boards/, such as pico-w (default: what the board says it is)")
    add("--program", metavar="FILE", type=Path, help="to run as main.py (default: a ready one)")
    add("--overwrite", action="store_true", help="replace your program, or another enrolment")
    add("--link", help="as for device add (default: usb, or this host's broker with --wifi)")
    add("--drive", metavar="DIR", type=Path, help="the CIRCUITPY or UF2 drive, if it is not found")
    add("--image", metavar="FILE", type=Path, help="a MicroPython .bin or .uf2 to write first")
    add("--module", metavar="FILE", type=Path, action="append", default=[], help="a driver to copy")
    add("--wait", metavar="SECONDS", type=count, help="for a reading (usually 45); 0 not to wait")
    _board_options(add)
    _fact_options(add)
    summary = "write a systemd unit and a udev rule for the gateway"
    example = "install-service --user pi --broker mqtt://localhost:1883"
    add = command(commands, "install-service", "provision:install_service", summary, example)
    add("--user", help="whose gateway it is (default: you, or the user who ran sudo)")
    add("--root", metavar="DIR", type=Path, default=Path("/"), help="write under DIR, not under /")
    _gateway_options(add)
    summary = "check ports, ModemManager, broker, clock and disk"
    add = command(commands, "doctor", "provision:doctor", summary, "doctor --serial /dev/ttyACM0")
    _gateway_options(add)


def build_parser(*, only_to_list: bool = False) -> argparse.ArgumentParser:
    description = "Sensor readings from microcontrollers, stored exactly once as OMS grains."
    parser = _Parser(prog="grainwire", description=description, allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    parser.add_argument("--data", help=argparse.SUPPRESS)
    kind: Any = _Unbuilt if only_to_list else _Parser
    commands = parser.add_subparsers(metavar="COMMAND", required=True, parser_class=kind)
    summary = "run simulated boards and a gateway, in a scratch folder"
    add = command(commands, "demo", "run:demo", summary, "demo --seconds 20")
    add("which", nargs="?", choices=["mission"], help="a robot's pick-and-place, not boards alone")
    add("--seconds", metavar="N", type=seconds, help="default: until Ctrl-C on a terminal, else 5")
    http_parser.add_gateway_options(add)
    example = "run --broker mqtt://localhost:1883 --serial /dev/ttyACM0"
    _gateway_options(command(commands, "run", "run:run", "run the gateway", example))
    _add_device_commands(commands)
    _add_reading_commands(commands)
    _add_upkeep_commands(commands)
    add_store_commands(commands)
    for part in (http_parser, outlet_parser, mcp_parser, mission_parser, fleet_parser):
        part.add_commands(commands)
    _add_provision_commands(commands)
    return parser
