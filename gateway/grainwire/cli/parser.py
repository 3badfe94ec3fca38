"""How a command is declared, and the parser that is built from the declarations."""

import argparse
import re
import shlex
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

from .listing import HEADINGS, LISTED

Handler = Callable[[Namespace], int | None]

MANY: dict[str, Any] = {"action": "append", "default": []}
_DESCRIPTION = "Collects sensor readings from microcontrollers, and stores each exactly once."


class Option(NamedTuple):
    names: list[str]
    settings: dict[str, Any]  # for `add_argument`

    @property
    def key(self) -> str:
        return self.names[0].lstrip("-").replace("-", "_")

    @property
    def dest(self) -> str:
        return str(self.settings.get("dest", self.key))


class Command(NamedTuple):
    name: str  # such as "query" or "device add"
    summary: str
    example: str
    options: tuple[Option, ...]
    handler: Handler


_declared: list[Command] = []


def option(usage: str, about: str | None = None, **settings: Any) -> Option:
    """`usage` is its names and then what stands for its value, such as "--lines -n N"."""
    first, *rest = usage.split(" ")
    names = [first, *(word for word in rest if word.startswith("-"))]
    value = " ".join(word for word in rest if word not in names)
    return Option(names, {"help": about} | ({"metavar": value} if value else {}) | settings)


def switch(name: str, about: str) -> Option:
    return option(name, about, action="store_true")


def command(name: str, example: str, *options: Option) -> Callable[[Handler], Handler]:
    """A decorator. An action, such as `device add`, has its summary as the handler's docstring."""

    def declare(handler: Handler) -> Handler:
        whole = f"{name} {example}".strip()
        _declared.append(Command(name, handler.__doc__ or "", whole, options, handler))
        return handler

    return declare


def commands_under(word: str) -> list[Command]:
    for file in LISTED[word][0].split():
        import_module(f".commands.{file}", __package__)
    return [one for one in _declared if one.name.split()[0] == word]


DATA = option(
    "--data DIR",
    "the data folder, or a hub's URL (default: GRAINWIRE_DATA, else your user data folder)",
    default=argparse.SUPPRESS,
)


def parse(arguments: list[str] | None, *, only_typed: bool = False) -> Namespace:
    """Its `handler` runs the command. With `only_typed`, no option gets a default."""
    first = _listing().parse_args(arguments)
    word, *rest = first.command
    commands = commands_under(word)
    summary = LISTED[word][1]
    parser = _Parser(f"grainwire {word}", description=f"{summary[0].upper()}{summary[1:]}.")
    if commands[0].name == word:
        _add_options(parser, commands[0], only_typed)
    else:
        parser.add_argument("--data", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
        actions = parser.add_subparsers(metavar="ACTION", required=True)
        for one in commands:
            about: dict[str, Any] = {"help": one.summary, "description": one.summary}
            _add_options(actions.add_parser(one.name.split()[1], **about), one, only_typed)
    return parser.parse_args(rest, Namespace(data=first.data))


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **settings: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, formatter_class=layout, allow_abbrev=False, **settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # as in --valid -55,84, or -10m

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"(\w+://)\S*(?:@|password=)\S*", r"\1...", message)  # no secret is echoed
        self.exit(2, f"{self.prog}: {message} (see `{self.prog} --help`)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from grainlet import __version__

        print(f"grainwire {__version__}")
        parser.exit()


def _listing() -> _Parser:
    lines = [_DESCRIPTION]
    for heading, commands in HEADINGS.items():
        lines += ["", f"{heading}:", *(f"  {n:<17}{about}" for n, (_, about) in commands.items())]
    parser = _Parser("grainwire", description="\n".join(lines))
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    parser.add_argument("--data", help=argparse.SUPPRESS)
    about = "one of those above; `grainwire COMMAND --help` has its options"
    parser.add_argument(
        "command", metavar="COMMAND", nargs=argparse.PARSER, choices=LISTED, help=about
    )
    return parser


def _add_options(parser: argparse.ArgumentParser, one: Command, only_typed: bool) -> None:
    parser.epilog = f"example:\n  grainwire {one.example}"
    parser.set_defaults(handler=one.handler)
    for names, settings in (DATA, *one.options):
        untyped: dict[str, Any] = {"default": argparse.SUPPRESS} if only_typed else {}
        parser.add_argument(*names, **settings | untyped)


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 999999999")
    return int(text)


def seconds(text: str) -> float:
    try:
        if 0 < float(text) <= 86400:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0, up to 86400")


def pairs(text: str) -> dict[str, str]:
    """What a table holds in the settings file."""
    try:
        return dict(word.split("=", 1) for word in shlex.split(text))
    except ValueError:
        raise argparse.ArgumentTypeError("write it as 'KEY=VALUE KEY=VALUE ...'") from None
