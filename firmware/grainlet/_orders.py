"""Obeying the gateway's orders, one at a time, as `docs/reference/protocol.md` lays them out.

An order counts only in the turn that it names: this start of the program, and a number above all
that came before. So none is obeyed twice, whatever is repeated and whoever resets.
"""

import json
import os
import sys
from binascii import crc32
from struct import pack, pack_into, unpack_from

from ._declared import Declared
from ._frames import HAS_LOG, ORDER_AT, STATE_AT, TAG
from ._log import Log
from ._runtime import BRIEF, IDLE, WORKED, const, load
from ._sha256 import Hmac, derive, digesting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator
    from typing import Any

    from ._node import Node
    from ._sensor import Sensor

    Answer = tuple[int, bytes]

# The kinds of order. Those from 7 to 11 belong to an update.
_PART = const(0)
_MORE = const(1)
_DESCRIBE = const(2)
_CALL = const(3)
_SET = const(4)
_LOG = const(5)
_RELINK = const(6)
_LIMIT = const(12)
# What a reply says of its order.
_DONE = const(0)
_FAILED = const(1)  # the program's own function raised
_REFUSED = const(2)
_LATE = const(3)
_OUT_OF_TURN = const(4)
_GOES_ON = const(0x80)

_MAX_REQUEST = const(4096)
_PAGE = const(896)  # of an answer, in one frame
_ALERT_MS = const(5)  # the longest that a poll leaves the link unread, where commands may come


class Orders:
    _limits: "Any" = None  # their code is loaded at the first `on_breach`

    def __init__(self, node: "Node") -> None:
        self.node = node
        self.session = node._session
        self.uptime = node._ring.uptime
        self.facts: dict[str, Any] = {}  # for its description, besides what is declared
        self.obeyed_at = -1
        self.tasks: dict[str, Any] = {}  # by their modules: each has `step` and `before_sleep`
        self.declared = Declared(self)
        self._steps: Iterator[int] | None = None
        self._inside = False  # a command may poll
        self._turn = self._ticket = self._parts = b""
        self._number = self._next_part = 0
        self._answer: Answer = (_DONE, b"")
        self._rest = self._answer
        self._cipher = _cipher(self.session._frames.key)
        self.log = Log(self)
        starter: Any = sys.modules.get("grainlet_start")
        if starter and starter.update:
            self._task("_update").watch()

    def use_key(self, key: bytes) -> None:
        """What waits was encrypted under the other key, so the gateway must ask again."""
        self._cipher = _cipher(key)
        self.session.order = self.session.reply = b""

    def guard(self, sensor: "Sensor", function: "Callable[[], object]") -> None:
        self._limits = self._limits or load("_limits").Limits(self)
        self._limits.guard(sensor, function)

    def announce(self) -> None:
        """The board's description has changed. A checksum of it in each frame tells the gateway."""
        described = self.facts or self.declared.settings or self.declared.commands
        state = (crc32(self._description()) or 1) if described else 0
        pack_into(">I", self.session._frames.buffer, STATE_AT, state)
        self._nudge()

    def flag_log(self, has_lines: bool) -> None:
        frames = self.session._frames
        if has_lines and not frames.flags & HAS_LOG:
            self._nudge()
        frames.flags = frames.flags & ~HAS_LOG | HAS_LOG * has_lines

    def _nudge(self) -> None:
        self.session.drop_frame()  # its tag may be half made
        self.session.news_at = self.uptime() + 1
        self.session.calm_below = 0

    def step(self) -> int:
        session = self.session
        if self.declared.commands and session.calm_ms > _ALERT_MS:
            session.calm_ms = _ALERT_MS
        worked = IDLE if self._inside else self._go_on()
        if not worked:
            for name in tuple(self.tasks):
                self.tasks[name].step()
        self.declared.check_silence()
        return worked

    def before_sleep(self) -> None:
        for name in tuple(self.tasks):
            self.tasks[name].before_sleep()
        self.log.keep()

    def _go_on(self) -> int:
        session = self.session
        if session.order and not self._steps:
            self._steps = self._answering(session.order)
            session.order = b""
        if not self._steps:
            return IDLE
        session.attend()
        session.calm_below = 0
        self._inside = True
        try:
            for worked in self._steps:
                return worked
        except MemoryError:
            pass  # the gateway asks again
        finally:
            self._inside = False
        self._steps = None
        return WORKED

    def _answering(self, order: bytes) -> "Iterator[int]":
        ticket, turn, number, kind, part = unpack_from(">8s8sIBB", order, 2)
        if not self._turn:  # drawn only now, when the moment adds to a weak `urandom`
            seed = self.node._origin[2] + pack(">Q", self.uptime()) + os.urandom(16)
            self._turn = (yield from digesting(seed))[:8]
        if turn == self._turn and number > self._number:
            data = yield from self._crypting(b"down" + ticket, order[ORDER_AT:-TAG])
            self._number = number
            self._ticket = ticket
            self._answer = (_FAILED, b"MemoryError")  # unless it gets further
            self.obeyed_at = self.uptime()
            self._answer = self._page((yield from self._obeying(kind, part, data)))
        status, text = self._answer if ticket == self._ticket else (_OUT_OF_TURN, b"")
        text = yield from self._crypting(b"up" + ticket, text)
        self.session.reply = pack(">8s8sIB", ticket, self._turn, self._number, status) + text

    def _page(self, answer: "Answer") -> "Answer":
        status, text = answer
        self._rest = (status, text[_PAGE:])
        return status | _GOES_ON * (len(text) > _PAGE), text[:_PAGE]

    def _crypting(self, nonce: bytes, data: bytes) -> "Generator[int, None, bytes]":
        """With HMAC-SHA256 in counter mode, since not every board has AES."""
        cipher = self._cipher
        out = b""
        for at in range(0, len(data), 32):
            yield from cipher.tagging(nonce + bytes((at >> 5,)))
            block = data[at : at + 32]
            mixed = int.from_bytes(block, "big") ^ int.from_bytes(cipher.tag[: len(block)], "big")
            out += mixed.to_bytes(len(block), "big")
            if at & 0xE0 == 0xE0:
                yield BRIEF
        return out

    def _obeying(self, kind: int, part: int, data: bytes) -> "Generator[int, None, Answer]":
        if kind == _MORE:
            return self._rest
        data = self._parts + data if part else data
        in_order = part in (0, self._next_part)
        self._parts = b""
        self._next_part = 0
        if not in_order or len(data) > _MAX_REQUEST:
            return _REFUSED, b"the order is too long, or a part of it is missing"
        if kind == _PART:
            self._parts = data
            self._next_part = part + 1
            return _DONE, b""
        answer: object = None
        try:
            if kind == _CALL:
                return self._call(*json.loads(data))
            if kind == _DESCRIBE:
                return _DONE, self._description()
            if kind == _SET:
                self.declared.change(json.loads(data))
            elif kind == _LOG:
                answer = self.log.after(json.loads(data))
            elif kind == _LIMIT:
                if not self._limits:
                    raise ValueError("the running program has no on_breach")
                self._limits.change(json.loads(data))
            elif kind == _RELINK:
                answer = self._task("_relink").ask(*json.loads(data))
            else:
                answer = yield from self._task("_update").obeying(kind, data)
            return _DONE, json.dumps(answer).encode()
        except Exception as error:  # no order may stop the readings
            said = str(error) if type(error) is ValueError else _in_words(error)
            return _REFUSED, said.encode()

    def _call(self, deadline: int, name: str, arguments: "dict[str, Any]") -> "Answer":
        function = self.declared.function(name, arguments)
        if self.uptime() >= deadline:
            return _LATE, b""
        try:
            result = function(**arguments)
            if hasattr(result, "send") and hasattr(result, "throw"):
                raise TypeError("a command cannot be async, or a generator")
        except Exception as error:
            return _FAILED, _in_words(error).encode()[:_MAX_REQUEST]
        try:
            return _DONE, json.dumps(result).encode()[:_MAX_REQUEST]
        except Exception:  # it has run, whatever it gave
            return _DONE, repr(type(result)).encode()

    def _description(self) -> bytes:
        described = self.declared.describe()
        described.update(self.facts)
        return json.dumps(described).encode()

    def _task(self, module: str) -> "Any":
        if module not in self.tasks:
            self.tasks[module] = load(module).Task(self)
        return self.tasks[module]


def _cipher(key: bytes) -> Hmac:
    return Hmac(derive(key, b"grainlet orders"))


def _in_words(error: Exception) -> str:
    return type(error).__name__ + ": " + str(error)
