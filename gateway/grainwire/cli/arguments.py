"""The parts from which the parser's commands are built."""

import argparse
from typing import Any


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


def command(commands: Any, name: str, handler: str, summary: str, example: str) -> Any:
    """Returns the command's `add_argument`."""
    parser = commands.add_parser(
        name,
        help=summary,
        description=summary[0].upper() + summary[1:] + ".",
        epilog=f"example:\n  grainwire {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(handler=handler)
    data = "the data folder (default: GRAINWIRE_DATA, else your user data folder)"
    parser.add_argument("--data", metavar="DIR", default=argparse.SUPPRESS, help=data)
    return parser.add_argument


def group(commands: Any, name: str, summary: str) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
    parser.add_argument("--data", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    return parser.add_subparsers(metavar="ACTION", required=True)


def filter_options(add: Any) -> None:
    add("--device", metavar="NAME", help="from this device")
    add("--observer", metavar="ID", help="from this sensor")
    add("--type", help="a grain type, such as observation, or a sensor type, such as temperature")
    add("--since", metavar="TIME", help="from: ISO 8601 (UTC by default), Unix time, or 10m ago")
    add("--until", metavar="TIME", help="up to, but not including")
    add("--namespace", help="in this namespace")
