"""docs/reference/commands.md, from the declarations that `--help` is made of."""

import textwrap
from collections.abc import Iterator, Sequence

from grainwire.cli import options
from grainwire.cli.commands import devices, gateway, goals, sensors
from grainwire.cli.listing import HEADINGS
from grainwire.cli.parser import DATA, Command, Option, commands_under

_OPENING = """\
<!-- Generated from the help by tools/reference. -->
# Commands

`grainwire COMMAND --help` adds an example, and [Concepts](../concepts.md) defines the words.
An option that ends in `...` may be repeated. Every command takes `--data`, which stands with the
other [shared options](#shared-options) at the end."""
_WIDTH = 100
# Options that several commands take together. A set comes before those that it contains.
_SHARED = {
    "Gateway options": gateway.GATEWAY_OPTIONS,
    "Filters": options.FILTERS,
    "Output options": (options.FORMAT, options.RAW),
    "Board options": devices.BOARD,
    "Place options": devices.FACTS,
    "Message options": devices.FOREIGN,
    "Sensor options": sensors.SENSOR[1:],
    "Span options": sensors.SPAN,
}
# Single options that mean the same wherever they stand.
_COMMON = (
    *(options.AS_JSON, options.AS_JSON_LINES, devices.CONFIG),
    *(goals.GOAL, goals.SIGNED, goals.ROBOT, goals.REASON, goals.EVIDENCE),
)


def page() -> str:
    parts = [_OPENING]
    for heading, words in HEADINGS.items():
        parts.append(f"## {heading}")
        for word, (_, summary) in words.items():
            for command in commands_under(word):
                parts += _entry(command, command.summary or f"{summary[0].upper()}{summary[1:]}.")
    parts += ["## Shared options", _table((DATA, *_COMMON))]
    for title, shared in _SHARED.items():
        parts += [f"### {title}", _table(shared)]
    return "\n\n".join(parts) + "\n"


def _entry(command: Command, summary: str) -> Iterator[str]:
    own, also = list(command.options), []
    for title, shared in _SHARED.items():
        if all(one in own for one in shared):
            own = [one for one in own if one not in shared]
            also.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
    also += [f"`{one.names[0]}`" for one in own if one in _COMMON and _is_flag(one)]
    arguments = [_usage(one) for one in own if not _is_flag(one)]
    yield f"### `{' '.join([command.name, *arguments])}`"
    yield summary + (f" Takes {', '.join(also)}." if also else "")
    if explained := [one for one in own if one.settings["help"] and one not in _COMMON]:
        yield _table(explained)


def _table(listed: Sequence[Option]) -> str:
    column = max(len(_usage(one)) for one in listed) + 2
    return "\n".join(
        textwrap.fill(
            one.settings["help"].removesuffix("; may be repeated"),
            _WIDTH,
            initial_indent=f"    {_usage(one):<{column}}",
            subsequent_indent=" " * (4 + column),
            break_on_hyphens=False,
        )
        for one in listed
    )


def _is_flag(option: Option) -> bool:
    return option.names[0].startswith("-")


def _usage(option: Option) -> str:
    settings = option.settings
    value = settings.get("metavar") or "|".join(settings.get("choices", ())) or option.key.upper()
    count = settings.get("nargs")
    value = {"?": f"[{value}]", "*": f"[{value}]...", "+": f"{value}..."}.get(count or "", value)
    if not _is_flag(option):
        return str(value)
    names = ", ".join(option.names)
    forms = {"store_true": names, "append": f"{names} {value}..."}
    return forms.get(settings.get("action", ""), f"{names} {value}")
