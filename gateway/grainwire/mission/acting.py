"""A robot has a board run a command, unless one of its safety rules forbids that."""

import json
import socket
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

from ..downlink import settings
from ..downlink.declarations import NOTHING, arguments_in_words
from ..downlink.records import COMMAND, REFUSED, UNKNOWN, Outcome, call_fields, result_fields
from ..oms.errors import brief
from ..oms.fields import context_of
from ..service import ordering
from ..store.filter import Filter
from ..store.opening import own_folder
from ..store.plain import plain
from ..store.sqlite.boards import Order
from ..times import now_ms
from ..tools import Answer, Tool, parameter, schema
from .interruption import Cause, current
from .logbook import Logbook
from .records import grains, provenance
from .rules import limits_on

_ON_A_HUB = "a board takes commands from its own gateway, not from a hub"


def call(
    log: Logbook,
    device: str,
    command: str,
    arguments: Mapping[str, Any],
    timeout: float,
    asked_by: str | None = None,
) -> Outcome:
    given, asked_by = plain(arguments), asked_by or log.name
    ordering.check_call(command, given, timeout)
    with log.reading() as storage:
        folder = own_folder(storage, _ON_A_HUB)
        board = folder.devices.named(device)
        declared = (folder.boards.description(board.id) or NOTHING)["commands"].get(command, {})
    for rule, limit in limits_on(log, {*given, *declared}):
        name = limit.metric
        if name not in given or not limit.is_met_by(given[name]):
            breach = f"= {brief(given[name])} breaks" if name in given else "must be given, for"
            ending = Outcome(REFUSED, reason=f"{name} {breach} the rule {rule.text!r} ({limit})")
            with log.writing():
                asked = log.write(call_fields(device, COMMAND, command, given, asked_by))
                order = Order(
                    asked.fields["tool_call_id"], board.id, COMMAND, command, {}, asked.address
                )
                because = {"provenance_chain": provenance("observed", rule.address)}
                refusal = log.write(result_fields(device, order, ending) | because)
            return ending._replace(address=refusal.address)
    since = Filter(type="tool", since_ms=now_ms())
    ending = ordering.call(folder.path, device, command, given, timeout, asked_by, _hanging_up)
    if ending.outcome == UNKNOWN and not ending.address and (cause := current().cause):
        with log.reading() as storage:  # the gateway has recorded the call, and will its outcome
            calls = [
                grain.address
                for grain in grains(storage, since)
                if context_of(grain.fields).get("gw:asked_by") == asked_by
                and grain.fields.get("tool_name") == f"{device}.{command}"
            ]
        return Outcome(UNKNOWN, reason=cause.reason, address=calls[-1] if calls else None)
    return ending


def _hanging_up(connection: socket.socket) -> AbstractContextManager[None]:
    """The gateway drops a command that it has not sent yet, when its caller hangs up."""

    def hang_up(_: Cause) -> None:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    return current().listening(hang_up)


def command_tools(log: Logbook) -> list[Tool]:
    """For a language model. Every safety rule in the store binds it."""

    def list_commands(_given: dict[str, Any]) -> Answer:
        with log.reading() as storage:
            folder = own_folder(storage, _ON_A_HUB)
            active = [device for device in folder.devices.all() if device.revoked_ms is None]
            offered = {one.name: settings.offered(folder, one)["commands"] for one in active}
        lines = [
            f"{device}: {command}({arguments_in_words(arguments)})"
            for device, commands in offered.items()
            for command, arguments in commands.items()
        ]
        return Answer("\n".join(lines) or "No board has declared a command.", {"devices": offered})

    def call_command(given: dict[str, Any]) -> Answer:
        named = (given["device"], given["command"], given["arguments"] or {})
        ending = call(log, *named, given["timeout"], "a language model, over MCP")
        return Answer(f"done: {json.dumps(ending.unwrap())}", ending._asdict())

    calling = schema(
        "device",
        "command",
        device=parameter("string", "The board's name"),
        command=parameter("string", "One of those that list_commands gives"),
        arguments=parameter("object", "The command's arguments, by name"),
        timeout=parameter(
            "number",
            "Seconds, after which it will not be run",
            default=ordering.DEFAULT_TIMEOUT_S,
            minimum=1,
            maximum=60,
        ),
    )
    about = (
        "Run a command on a board. It acts on the real world, at most once. If the outcome is"
        " unknown, it may have run: check before you call it again."
    )
    return [
        Tool("list_commands", "List the commands that boards offer.", schema(), list_commands),
        Tool("call_command", about, calling, call_command, writes=True),
    ]
