"""The way back to each board that takes prompts, and the prompts that are due on it."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .frames import Frame, build_prompt
from .presence import Presence
from .rounds import Rounds

Sending = Callable[[], None]  # to be called once the reception's lock is released

SILENT_MS = 45_000  # a board that polls speaks every 20 s


class _Way(NamedTuple):
    frame: Frame
    key: bytes
    reply: Callable[[bytes], None]
    rounds: Rounds
    heard_ms: int
    is_deaf: bool = False  # a prompt went unanswered. More would only fill its UART's buffer

    @property
    def due_ms(self) -> float:
        return self.heard_ms + SILENT_MS + 1 if self.is_deaf else self.rounds.due_ms

    def sending(self, token: bytes, *, send_now: bool) -> Sending:
        return partial(self.reply, build_prompt(self.frame, self.key, token, send_now=send_now))


class Prompting:
    def __init__(self, on_new: Callable[[], None]) -> None:
        self._on_new = on_new
        self._ways: dict[bytes, _Way] = {}

    def note(
        self, frame: Frame, key: bytes, reply: Callable[[bytes], None], presence: Presence
    ) -> None:
        if presence.frame is None or presence.frame.uptime_ms != frame.uptime_ms:
            return  # it is not its boot's newest
        known = self._ways.pop(frame.device, None)
        if rounds := presence.rounds:
            self._ways[frame.device] = _Way(frame, key, reply, rounds, presence.seen_mono_ms)
            if known is None or known.is_deaf or known.rounds is not rounds:
                self._on_new()

    def due(self, now_ms: float) -> tuple[list[Sending], float]:
        """Those that time round trips, and the milliseconds until the next."""
        sendings = []
        for device, way in [one for one in self._ways.items() if one[1].due_ms <= now_ms]:
            if now_ms - way.heard_ms > SILENT_MS:
                del self._ways[device]
            elif token := way.rounds.next_token(now_ms):
                sendings.append(way.sending(token, send_now=False))
            else:
                self._ways[device] = way._replace(is_deaf=True)
        next_ms = min((way.due_ms for way in self._ways.values()), default=math.inf)
        return sendings, next_ms - now_ms

    def asking_for_readings(self, device: bytes, now_ms: float) -> Sending | None:
        way = self._ways.get(device)
        return way.sending(way.rounds.token(now_ms), send_now=True) if way else None
