"""Lines for the gateway, held until it says that it has stored them.

A line is a list: the boot, the uptime and a number, which together name it; the time, if the board
knew it; its kind; and its text.
"""

from binascii import hexlify
from struct import unpack_from

from ._kept import discard, read_record, write_record
from ._runtime import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._orders import Orders

_MAX_LINE = const(200)  # characters
_MAX_TRACEBACK = const(1200)
_MAX_HELD = const(4000)  # characters in all, of which a line's other fields count as 40
_BURST = const(20)  # lines; after that, one a second
_KIND = const(4)
_TEXT = const(5)


class Log:
    def __init__(self, orders: "Orders") -> None:
        self._orders = orders
        self._path = orders.node._stem + ".log"
        try:
            record = read_record(self._path)
        except ValueError:
            record = {}
        self._lines: list[list[Any]] = record.get("lines", [])
        self._dropped: int = record.get("dropped", 0)
        self._in_flash = bool(record)
        self._changed = False
        self._count = self._paid_until = 0
        orders.flag_log(bool(self._lines))

    def write(self, text: str) -> None:
        now = self._orders.uptime()
        if self._paid_until - now > 1000 * (_BURST - 1):
            self._dropped += 1
            self._orders.flag_log(True)
        else:
            self._paid_until = max(self._paid_until, now) + 1000
            self._add("log", text if len(text) <= _MAX_LINE else text[: _MAX_LINE - 3] + "...")

    def add_crash(self, traceback: str) -> None:
        self._add("crash", traceback[-_MAX_TRACEBACK:])

    def after(self, stored: "list[Any] | None") -> "list[list[Any]]":
        """With the name of the last line that the gateway has stored, or None to ask for all."""
        if stored is None:
            dropped = self._dropped
            if dropped:
                self._dropped = 0
                self._lines.append(self._line("dropped", str(dropped)))
            return self._lines
        for at, line in enumerate(self._lines):
            if line[:3] == stored:
                self._lines = self._lines[at + 1 :]
                self._changed = True
                break
        if self._in_flash and not self._lines:
            self._in_flash = False
            discard(self._path)
        self._orders.flag_log(bool(self._lines or self._dropped))
        return []

    def keep(self, crashes: int = 0) -> bool:
        """Put what is held in flash, before a sleep or a reset. False if it cannot be written."""
        if self._lines and (self._changed or crashes):
            record = {"version": 1, "lines": self._lines, "dropped": self._dropped}
            record["crashes"] = crashes
            try:
                write_record(self._path, record)
            except OSError:
                return False
            self._in_flash = True
            self._changed = False
        return True

    def _line(self, kind: str, text: str) -> "list[Any]":
        orders = self._orders
        known, _, offset = unpack_from(">BQq", orders.session.sync)
        uptime = orders.uptime()
        self._count += 1
        boot = hexlify(orders.node._ring.boot).decode()
        return [boot, uptime, self._count, uptime + offset if known else None, kind, text]

    def _add(self, kind: str, text: str) -> None:
        """Where there is no room the oldest lines go, and tracebacks last."""
        lines = self._lines
        lines.append(self._line(kind, text))
        while sum(len(line[_TEXT]) + 40 for line in lines) > _MAX_HELD:
            plain = [at for at, line in enumerate(lines) if line[_KIND] != "crash"]
            gone = lines.pop(plain[0] if plain else 0)
            self._dropped += int(gone[_TEXT]) if gone[_KIND] == "dropped" else 1
        self._changed = True
        self._orders.flag_log(True)
