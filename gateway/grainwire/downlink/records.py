"""Each order leaves two signed grains: what was asked and by whom, and how it ended.

Both have the type `tool`. `tool_name` is `DEVICE.COMMAND`, `DEVICE.set` or `DEVICE.update`, `input`
has the arguments, and `content` the result or the reason. The context has `gw:device`, `gw:order`,
and `gw:asked_by` or `gw:outcome`. An answer that comes late supersedes the outcome `unknown`. A
request that is refused as bad input leaves no grain.
"""

import json
import logging
import os
from collections import deque
from typing import Any, NamedTuple

from ..oms.errors import CommandError, GrainError
from ..oms.grain import Grain, signed
from ..store.database import StoreError
from ..store.devices import Device
from ..store.sqlite.boards import LogLine, Order
from ..store.sqlite.folder import DataFolder
from ..times import now_ms

DONE, FAILED, NOT_DELIVERED, UNKNOWN = "done", "failed", "not delivered", "unknown"
REFUSED = "refused"  # by a safety rule, before the gateway hears of it
COMMAND, SETTINGS, LINK, UPDATE = "command", "settings", "link", "update"
_NAMESPACE = "robotics:orders"

_log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    outcome: str
    result: Any = None  # what a command returned
    reason: str | None = None  # unless it is done
    address: str | None = None  # of the grain that says so

    def unwrap(self) -> Any:
        if self.outcome != DONE:
            raise CommandError(self.outcome, self.reason, self.address)
        return self.result


def call_fields(
    device: str, kind: str, name: str, given: dict[str, Any], asked_by: str
) -> dict[str, Any]:
    context = {"gw:device": device, "gw:order": kind, "gw:asked_by": asked_by}
    return _fields("call", f"{device}.{name}", os.urandom(8).hex(), context) | {"input": given}


def result_fields(device: str, order: Order, ending: Outcome) -> dict[str, Any]:
    """A result is kept as its JSON, since a grain cannot hold every value that JSON can."""
    context = {"gw:device": device, "gw:order": order.kind, "gw:outcome": ending.outcome}
    said = json.dumps(ending.result, ensure_ascii=False)
    return _fields("result", f"{device}.{order.name}", order.id, context) | {
        "content": said if ending.outcome == DONE else f"{ending.outcome}: {ending.reason}",
        "is_error": ending.outcome != DONE,
        "derived_from": [order.call],
    }


def open_order(
    folder: DataFolder, device: Device, kind: str, name: str, given: dict[str, Any], asked_by: str
) -> Order:
    call = _signed(folder, call_fields(device.name, kind, name, given, asked_by))
    order = Order(call.fields["tool_call_id"], device.id, kind, name, given, call.address)
    with folder.writing.transaction():
        folder.writing.put(call)
        folder.boards.add_order(order)
    return order


def end_order(folder: DataFolder, order_id: str, ending: Outcome) -> Outcome:
    """The first outcome stands, unless it was `unknown`: then the truth supersedes it."""
    with folder.writing.transaction():
        order = folder.boards.order(order_id)
        if order is None or order.outcome not in (None, UNKNOWN) or order.outcome == ending.outcome:
            return ending
        device = folder.devices.with_id(order.device)
        assert device  # a revoked one keeps its row
        result = _signed(folder, result_fields(device.name, order, ending))
        if order.result and folder.grains.find(order.result):
            folder.writing.supersede(order.result, result, "the board answered after all")
        else:
            folder.writing.put(result)
        folder.boards.end_order(order.id, ending.outcome, result.address)
        if order.kind != COMMAND and ending.outcome == FAILED:  # perhaps nobody waits to hear it
            line = LogLine(order.id, now_ms(), order.kind, f"failed: {ending.reason}")
            folder.boards.add_lines(order.device, [line])
    folder.keys.release(order.id)
    return ending._replace(address=result.address)


class Endings:
    """Outcomes that cannot be asked for again. Those that the store cannot take now, wait."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._unstored: deque[tuple[str, Outcome]] = deque()

    def add(self, order_id: str, ending: Outcome) -> Outcome:
        self._unstored.append((order_id, ending))
        return self.store() or ending

    def store(self) -> Outcome | None:
        """The last one, if all are stored."""
        ending = None
        while self._unstored:
            try:
                ending = end_order(self._folder, *self._unstored[0])
            except StoreError:  # the commit reports such trouble
                return None
            except GrainError as error:
                ending = None
                _log.warning("the outcome of an order cannot be recorded: %s", error)
            self._unstored.popleft()
        return ending


def outcome_of(folder: DataFolder, order_id: str) -> Outcome | None:
    """Of settings or an update, or None while it is open."""
    order = folder.boards.order(order_id)
    if not (order and order.outcome and order.result):
        return None
    row = folder.grains.find(order.result)
    said = str(row.grain.fields["content"]) if row else ""
    reason = None if order.outcome == DONE else said.removeprefix(f"{order.outcome}: ")
    return Outcome(order.outcome, None, reason, order.result)


def _fields(phase: str, name: str, order_id: str, context: dict[str, str]) -> dict[str, Any]:
    tool = {"tool_phase": phase, "tool_name": name, "tool_call_id": order_id}
    return {"type": "tool", "namespace": _NAMESPACE, "context": context, **tool}


def _signed(folder: DataFolder, fields: dict[str, Any]) -> Grain:
    key = folder.keys.gateway
    return signed(fields | {"created_at": now_ms(), "author_did": key.did}, key)
