"""The gateway's settings file. Its keys are the options of `run`, whatever those are."""

import argparse
import difflib
import re
import shlex
import sys
from argparse import Action, Namespace
from pathlib import Path
from typing import Any

from ..exchange.text import decoded
from ..oms.errors import GrainwireError, brief
from .options import data_path
from .outlet_parser import pairs
from .parser import build_parser

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DEFAULT_NAME = "grainwire.toml"
_VERSION = 1
_MAX_BYTES = 1 << 20


def apply(options: Namespace, arguments: list[str] | None) -> None:
    """Fills in from the file what was not typed, and notes what was in `options.typed`."""
    parser = build_parser()
    commands = _commands(parser)
    actions = _by_key(commands["run"])
    for command in commands.values():
        for action in command._actions:
            action.default = argparse.SUPPRESS
    given = vars(parser.parse_args(arguments))
    options.typed = {
        key: action for key, action in actions.items() if given.get(action.dest) is not None
    }
    path = options.settings_file
    if path is None:
        if "://" in str(options.data) or not (data_path(options) / DEFAULT_NAME).is_file():
            return
        path = options.settings_file = data_path(options) / DEFAULT_NAME
    try:
        for key, value in _entries(path, actions).items():
            converted = _value(key, value, actions[key], path.absolute().parent)
            if key not in options.typed:
                setattr(options, actions[key].dest, converted)
    except GrainwireError as error:
        raise GrainwireError(f"{path}: {error}") from None


def as_arguments(options: Namespace) -> list[str]:
    """What makes `run` see the same settings from another folder, but for --data."""
    words = [f"--config={options.settings_file.absolute()}"] if options.settings_file else []
    for key, action in options.typed.items():
        option, value = f"--{key.replace('_', '-')}", getattr(options, action.dest)
        if action.nargs == 0:
            words.append(option)
        elif key != "data":
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, dict):
                    one = shlex.join(map("=".join, one.items()))
                if re.search(r"://[^/@]*:[^@]*@|password=", str(one)):
                    raise GrainwireError(
                        f"every user can read a unit file, and {option} holds a password: put it"
                        " in the settings file, or for a hub add ?passfile=/absolute/path"
                    )
                words.append(f"{option}={one.absolute() if isinstance(one, Path) else one}")
    return words


def _commands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    (group,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return dict(group.choices)


def _by_key(command: argparse.ArgumentParser) -> dict[str, Action]:
    options = (a for a in command._actions if a.dest not in ("help", "settings_file"))
    return {action.option_strings[0][2:].replace("-", "_"): action for action in options}


def _entries(path: Path, actions: dict[str, Action]) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise GrainwireError(f"it is over the limit of {_MAX_BYTES} bytes")
    text = decoded(data)
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise GrainwireError(f"it is not TOML: {error}{_likely_cause(text, str(error))}") from None
    version = table.pop("version", _VERSION)
    if version != _VERSION:
        raise GrainwireError(
            f"its version is {brief(version)}, and this grainwire reads {_VERSION}"
        )
    entries = {}
    for name, value in table.items():
        if (key := name.replace("-", "_")) not in actions:
            raise GrainwireError(_unknown(name, value, text, list(actions)))
        if key in entries:
            raise GrainwireError(f"{key} is set twice")
        entries[key] = value
    return entries


def _unknown(name: str, value: object, text: str, keys: list[str]) -> str:
    found = re.search(rf"""^[ \t\["']*{re.escape(name)}\b""", text, re.MULTILINE)
    where = f"line {text.count(chr(10), 0, found.start()) + 1}: " if found else ""
    if close := difflib.get_close_matches(name.lower().replace("-", "_"), keys, 1):
        advice = f"did you mean {close[0]}?"
    elif isinstance(value, dict):
        advice = "settings stand at the top of the file, under no [heading]"
    else:
        advice = f"the settings are {', '.join(keys)}"
    return f"{where}{brief(name)} is not a setting; {advice}"


def _likely_cause(text: str, error: str) -> str:
    number = re.search(r"line (\d+)", error)
    line = "".join(text.split("\n")[int(number[1]) - 1 :][:1]) if number else ""
    for signs, cause in (
        ("\u00a0", "a no-break space"),
        ("“”‘’", "curly quotes"),
        ("`", "a code fence"),
        ("\\", "a backslash, which needs 'single quotes'"),
    ):
        if set(signs) & set(line):
            return f"; that line has {cause}"
    return '; a text needs "quotes"' if "Invalid value" in error or "newline" in error else ""


def _value(key: str, value: Any, action: Action, folder: Path) -> Any:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise GrainwireError(f"{key} is true or false, not {brief(value)}")
        return action.const if value else not action.const
    if isinstance(action, argparse._AppendAction):
        listed = value if isinstance(value, list) else [value]
        return [_single(key, one, action, folder) for one in listed]
    if isinstance(value, bool) and action.nargs == "?":
        return action.const if value else None
    return _single(key, value, action, folder)


def _single(key: str, value: Any, action: Action, folder: Path) -> Any:
    if isinstance(value, dict) and action.type is pairs:
        return value
    if value is False and "off" in str(action.metavar):
        value = "off"
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        # A list or a table is not quoted back, since it may hold a password.
        found = "a list or a table" if isinstance(value, list | dict) else brief(value)
        raise GrainwireError(f"{key} takes {action.metavar or 'one value'}, not {found}")
    if action.type is Path or (key == "data" and "://" not in str(value)):
        path = folder / Path(str(value)).expanduser()
        return path if action.type is Path else str(path)
    try:
        converted = action.type(str(value)) if callable(action.type) else str(value)
    except (argparse.ArgumentTypeError, ValueError) as error:
        raise GrainwireError(f"{key}: {error}") from None
    if action.choices and converted not in action.choices:
        raise GrainwireError(f"{key} is one of {', '.join(action.choices)}, not {brief(value)}")
    return converted
