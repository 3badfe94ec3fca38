"""The gateway's settings file. Its keys are the options of `run`, whatever those are."""

import argparse
import difflib
import re
import shlex
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..oms.errors import GrainwireError, brief
from ..store.sqlite.enclosures import SETTINGS_NAME
from .decoding import decoded_apart
from .options import data_path
from .parser import DATA, Option, commands_under, pairs, parse

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_VERSION = 1
_MAX_BYTES = 1 << 20
# A login, or an alert's service or headers; and a webhook whose path or query looks like a token.
_SECRET = re.compile(r"://[^/@]*:[^@]*@|password=|(?:^|[ '])(?:notify|headers)=")
_LIKELY_SECRET = re.compile(r"webhook=\w+://[^/?\s]*(?:\S*\?|/\S*[\w-]{16})")


def apply(options: Namespace, arguments: list[str] | None) -> None:
    """Fills in from the file what was not typed, and notes what was in `options.typed`."""
    (run,) = commands_under("run")
    known = {one.key: one for one in (DATA, *run.options) if one.dest != "settings_file"}
    given = vars(parse(arguments, only_typed=True))
    options.typed = {
        key: option for key, option in known.items() if given.get(option.dest) is not None
    }
    path = options.settings_file
    if path is None:
        if "://" in str(options.data) or not (data_path(options) / SETTINGS_NAME).is_file():
            return
        path = options.settings_file = data_path(options) / SETTINGS_NAME
    try:
        for key, value in _entries(path, known).items():
            converted = _value(key, value, known[key], path.absolute().parent)
            if key not in options.typed:
                setattr(options, known[key].dest, converted)
    except GrainwireError as error:
        raise GrainwireError(f"{path}: {error}") from None


def hub_of(options: Namespace) -> str | None:
    """For a command that takes nothing else from the settings file."""
    arguments = ["run", "--data", str(data_path(options))]
    apply(as_run := parse(arguments), arguments)
    hub: str | None = as_run.hub
    return hub


def as_arguments(options: Namespace) -> list[str]:
    """What makes `run` see the same settings from another folder, but for --data."""
    words = [f"--config={options.settings_file.absolute()}"] if options.settings_file else []
    for key, option in options.typed.items():
        flag, value = f"--{key.replace('_', '-')}", getattr(options, option.dest)
        if option.settings.get("action") == "store_true":
            words.append(flag)
        elif key != "data":
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, dict):
                    one = shlex.join(map("=".join, one.items()))
                if _SECRET.search(str(one)):
                    raise GrainwireError(
                        f"every user can read a unit file, and {flag} holds a password or a token:"
                        " put it in the settings file, or for a hub add ?passfile=/absolute/path"
                    )
                if _LIKELY_SECRET.search(str(one)):
                    print(
                        f"every user can read a unit file: if the webhook of {flag} holds a token,"
                        " put it in the settings file instead",
                        file=sys.stderr,
                    )
                words.append(f"{flag}={one.absolute() if isinstance(one, Path) else one}")
    return words


def _entries(path: Path, known: dict[str, Option]) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise GrainwireError(f"it is over the limit of {_MAX_BYTES} bytes")
    text = decoded_apart(data)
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
        if (key := name.replace("-", "_")) not in known:
            raise GrainwireError(_unknown(name, value, text, list(known)))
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


def _value(key: str, value: Any, option: Option, folder: Path) -> Any:
    settings = option.settings
    if settings.get("action") == "store_true":
        if not isinstance(value, bool):
            raise GrainwireError(f"{key} is true or false, not {brief(value)}")
        return value
    if settings.get("action") == "append":
        listed = value if isinstance(value, list) else [value]
        return [_single(key, one, option, folder) for one in listed]
    if isinstance(value, bool) and settings.get("nargs") == "?":
        return settings["const"] if value else None
    return _single(key, value, option, folder)


def _single(key: str, value: Any, option: Option, folder: Path) -> Any:
    read, usage = option.settings.get("type", str), option.settings.get("metavar")
    if isinstance(value, dict) and read is pairs:
        return value
    if value is False and "off" in str(usage):
        value = "off"
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        # A list or a table is not quoted back, since it may hold a password.
        found = "a list or a table" if isinstance(value, list | dict) else brief(value)
        raise GrainwireError(f"{key} takes {usage or 'one value'}, not {found}")
    if read is Path or (key == "data" and "://" not in str(value)):
        path = folder / Path(str(value)).expanduser()
        return path if read is Path else str(path)
    try:
        return read(str(value))
    except (argparse.ArgumentTypeError, ValueError) as error:
        raise GrainwireError(f"{key}: {error}") from None
