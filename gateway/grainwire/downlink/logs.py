"""Fetching a board's log. The board keeps each line until it hears that it is stored."""

from typing import Any

from ..ingest.frames import Frame
from ..store.sqlite.boards import LogLine
from ..store.sqlite.folder import DataFolder
from ..times import now_ms
from .jobs import Job, Rank, RefusedError, Steps, as_request, asked, obeyed, parsed
from .messages import Kind

_KINDS = ("log", "crash", "dropped")
_MAX_LINES = 128  # in one answer
_MAX_TEXT = 1200
_MAX_TIME_MS = 2**44


class LogRound(Job):
    rank = Rank.LOG

    def __init__(self, folder: DataFolder, device: bytes) -> None:
        self._folder = folder
        self._device = device

    def steps(self) -> Steps[None]:
        try:
            answer = yield from obeyed(as_request(Kind.LOG, None))
            said = parsed(answer.data)
            if lines := read_lines(said, answer.frame):
                self._folder.boards.add_lines(self._device, lines)
                yield from asked(Kind.LOG, said[-1][:3])
        except RefusedError:
            pass  # as when it is short of memory: its next frame brings another round


def read_lines(said: Any, frame: Frame) -> list[LogLine]:
    if not isinstance(said, list) or len(said) > _MAX_LINES:
        raise RefusedError("its log cannot be read")
    return [_line(fields, frame) for fields in said]


def _line(fields: Any, frame: Frame) -> LogLine:
    """A line from before the board knew the time is dated by its uptime, or else by its arrival."""
    match fields:
        case [str(boot), int(uptime), int(number), int() | None as time_ms, kind, str(text)] if (
            kind in _KINDS and 0 <= uptime < _MAX_TIME_MS and len(boot) == 16 and number < 2**32
        ):
            if time_ms is None or not 0 <= time_ms < _MAX_TIME_MS:
                age_ms = frame.uptime_ms - uptime if boot == frame.boot.hex() else 0
                time_ms = max(now_ms() - max(age_ms, 0), 0)
            if kind == "dropped":
                text = f"{text} lines were dropped: they came too fast, or there was no room"
            return LogLine(f"{boot} {uptime} {number}", time_ms, kind, text[:_MAX_TEXT])
    raise RefusedError("its log cannot be read")
