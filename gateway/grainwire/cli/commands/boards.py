"""The actions of `device` that talk back to a board."""

import json
import sys
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...downlink import settings
from ...downlink.declarations import NOTHING, Terms, arguments_in_words, in_words, listening_device
from ...downlink.records import DONE
from ...oms.errors import GrainwireError, brief, printable
from ...provision import enrol
from ...service import ordering
from ...service.control import live_state
from ...store.sqlite.boards import LogLine, Order
from ...store.sqlite.folder import DataFolder
from ...times import format_time
from ..options import (
    AS_JSON,
    AS_JSON_LINES,
    NAME,
    asked_by,
    broker_password,
    required_folder,
    wifi_password,
)
from ..output import print_table, say_progress, to_json
from ..parser import MANY, command, count, option, seconds, switch

_OF_THE_LINK = ("wifi", "wifi_password", "link", "key", "user", "password", "pin", "ca")
_SETTING_WAIT_S, _LINK_WAIT_S = 10, 90
_TRIALS_S = range(6, 3601)


def _pairs(words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise GrainwireError(f"write NAME=VALUE with no space around the =, not {brief(word)}")
        if name in pairs:
            raise GrainwireError(f"{brief(name)} is given twice")
        pairs[name] = text
    return pairs


def _values(pairs: dict[str, str], declared: dict[str, Terms]) -> dict[str, Any]:
    """JSON, or else text. Where the board has declared text, 12 and true are text too."""
    values: dict[str, Any] = dict(pairs)
    for name, text in pairs.items():
        with suppress(ValueError, RecursionError):
            value = json.loads(text, parse_constant=str)
            if isinstance(value, str) or declared.get(name, {}).get("type") != "str":
                values[name] = value
    return values


@command("device show", "greenhouse", NAME, AS_JSON)
def device_show(options: Namespace) -> None:
    """Show a board's commands, and its settings as confirmed and as wanted."""
    with required_folder(options) as folder:
        offered = settings.offered(folder, listening_device(folder, options.name))
    if options.json:
        print(to_json(offered, indent=2))
        return
    rows: list[tuple[object, ...]] = [
        (name, _shown(one["value"]), _shown(one["wanted"]), in_words(one))
        for name, one in offered["settings"].items()
    ]
    rows += [(name, None, value, None) for name, value in offered["wanted_link"].items() if value]
    if rows:
        print_table(("setting", "confirmed", "wanted", "takes"), rows)
    commands = [(name, arguments_in_words(one)) for name, one in offered["commands"].items()]
    if commands:
        print(end="\n" if rows else "")
        print_table(("command", "arguments"), commands)
    if not (rows or commands):
        print(f"{options.name} has declared no command and no setting")
    if offered["is_stopped"]:
        print(f"its program has crashed: `grainwire device log {options.name}` says why")
    if offered["is_on_trial"]:
        print("an update is on trial")


def _shown(value: object) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)


@command(
    "device call",
    "greenhouse pump seconds=30",
    NAME,
    option("called COMMAND"),
    option(
        "arguments ARG=VALUE", "the command's arguments; a value is JSON, or else text", nargs="*"
    ),
    option(
        "--timeout SECONDS",
        f"it is never run later than this (default: {ordering.DEFAULT_TIMEOUT_S})",
        type=seconds,
        default=ordering.DEFAULT_TIMEOUT_S,
    ),
)
def device_call(options: Namespace) -> None:
    """Run a command on a board, and print its result as JSON."""
    with required_folder(options) as folder:
        description = folder.boards.description(listening_device(folder, options.name).id)
    declared = (description or NOTHING)["commands"].get(options.called, {})
    arguments = _values(_pairs(options.arguments), declared)
    ending = ordering.call(
        folder.path, options.name, options.called, arguments, options.timeout, asked_by()
    )
    print(to_json(ending.unwrap()))


@command(
    "device set",
    "greenhouse interval_s=300",
    NAME,
    option(
        "values KEY=VALUE",
        "a setting of its program, wifi=SSID, link=LINK, user=NAME, pin=FILE, ca=FILE or key=new",
        nargs="+",
    ),
    option(
        "--wait SECONDS",
        f"how long to wait (default: {_SETTING_WAIT_S}, or {_LINK_WAIT_S} for a link);"
        " 0 leaves it for the next contact",
        type=count,
    ),
)
def device_set(options: Namespace) -> None:
    """Change a board's settings, or its Wi-Fi, link or key."""
    name, pairs = options.name, _pairs(options.values)
    of_link = {key: pairs.pop(key) for key in _OF_THE_LINK if key in pairs}
    with required_folder(options) as folder:
        orders = _wanted(folder, name, pairs, of_link)
        usual_s = _LINK_WAIT_S if of_link else _SETTING_WAIT_S
        wait_s = usual_s if options.wait is None else options.wait
        if not wait_s:
            print(f"{name} gets it at its next contact")
            return
        deadline = time.monotonic() + wait_s
        for order in orders:
            ending = settings.awaited(folder, order, deadline - time.monotonic())
            if ending is None:
                why = f"{name} has not answered" if live_state(folder.path) else "no gateway runs"
                raise GrainwireError(
                    f"{why}: the change is kept, and delivered at the next contact"
                )
            if ending.outcome != DONE:
                raise GrainwireError(f"{name} has not confirmed it: {ending.reason}")
    print(f"{name} has confirmed it")


def _wanted(
    folder: DataFolder, name: str, pairs: dict[str, str], of_link: dict[str, str]
) -> list[Order]:
    description = folder.boards.description(listening_device(folder, name).id) or NOTHING
    new_key = "key" in of_link
    if of_link.pop("key", "new") != "new":
        raise GrainwireError("the gateway makes a board's key: write key=new")
    changes = enrol.link_changes(folder, name, _with_passwords(of_link))
    orders = []
    with folder.writing.transaction():
        if pairs:
            values = _values(pairs, description["settings"])
            orders.append(settings.want_settings(folder, name, values, asked_by()))
        if changes or new_key:
            orders.append(settings.want_link(folder, name, changes, new_key, asked_by()))
    return orders


def _with_passwords(given: dict[str, str]) -> dict[str, str]:
    given = dict(given)
    if "wifi" in given and "wifi_password" not in given:
        given["wifi_password"] = wifi_password(given["wifi"])
    user = given.get("user") or enrol.user_named_in(given.get("link"))
    if user and "password" not in given:
        given["password"] = broker_password(user) or ""
    return given


@command(
    "device update",
    "bed-1 bed-2 --program greenhouse.py",
    option("names NAME", "the boards, in order; the first failure stops the rest", nargs="+"),
    option("--program FILE", "the board's new program", type=Path),
    option("--module FILE", "a module that it imports; may be repeated", type=Path, **MANY),
    option(
        "--wait SECONDS", "how long each board may take (default: 600)", type=seconds, default=600
    ),
    option(
        "--trial SECONDS",
        "how long the new version has to reach the gateway (default: 60)",
        type=count,
        default=60,
    ),
)
def device_update(options: Namespace) -> None:
    """Send boards a program, modules and this grainlet, over their links."""
    from ...provision.update import Update, update_board

    if options.trial not in _TRIALS_S:
        raise GrainwireError(f"a trial takes {_TRIALS_S[0]} to {_TRIALS_S[-1]} seconds")
    update = Update(options.program, options.module, options.trial)
    names = list(dict.fromkeys(options.names))
    with required_folder(options) as folder:
        for name in names:
            listening_device(folder, name)
        for at, name in enumerate(names, start=1):
            try:
                update_board(folder, name, update, options.wait, asked_by(), say_progress)
            except GrainwireError:
                if names[at:]:
                    print(f"not tried: {', '.join(names[at:])}", file=sys.stderr)
                raise


@command(
    "device log",
    "greenhouse --follow",
    NAME,
    switch("--follow", "go on printing lines as they come"),
    AS_JSON_LINES,
)
def device_log(options: Namespace) -> None:
    """Print what a board has logged, and the tracebacks of its crashes."""
    with required_folder(options) as folder:
        device = folder.devices.named(options.name)
        after = 0
        while True:
            for number, line in folder.boards.lines(device.id, after):
                _print_line(line, options.json)
                after = number
            if not options.follow:
                break
            time.sleep(0.25)
        if not after:
            listening_device(folder, options.name)
            print(f"note: {options.name} has logged nothing", file=sys.stderr)


def _print_line(line: LogLine, as_json: bool) -> None:
    moment = format_time(line.time_ms)
    if as_json:
        print(to_json({"time": moment, "kind": line.kind, "text": line.text}), flush=True)
    else:  # indented, so that no text can pass for a line of its own
        text = "\n    ".join(map(printable, line.text.split("\n")))
        print(f"{moment}  {'' if line.kind == 'log' else line.kind + ': '}{text}", flush=True)
