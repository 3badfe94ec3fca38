"""The conversation with the gateway: greet, send, take acks, resend, and recover.

Deadlines run on attended time, in which a pause between two polls counts for half a second at
most. A program that polls once a minute has not been kept waiting for a minute.
"""

from struct import pack_into

from ._frames import BODY, BODY_END, READINGS, SHAPE
from ._ring import NO_SYNC
from ._runtime import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from ._frames import Frames
    from ._outbox import Outbox

    class Link(Protocol):
        """Never blocks, and raises OSError or ValueError for any failure."""

        connect_ms: int  # the deadline for becoming ready
        max_pause_ms: int  # between attempts

        def open(self) -> None: ...
        def ready(self) -> bool: ...
        def send(self, frame: bytearray, length: int) -> None: ...
        def receive(self) -> bytes | None: ...
        def close(self) -> None: ...


_MAX_STEP_MS = const(500)
_LINGER_MS = const(100)  # readings that follow each other closely share a frame
# A frame that is not yet acked shows that the gateway is waiting for its next commit, a second
# after the last. Two more frames reach it in time.
_LONG_LINGER_MS = const(450)
_HELLO_MS = const(1000)
_PROMPT_MS = const(1500)  # an ack any later than this does not set the time
_RESEND_MS = const(2000)
_STALLED_MS = const(2500)
_SILENCE_MS = const(6000)
_HEARTBEAT_MS = const(20000)
_ASK_TIME_MS = const(2000)  # the heartbeat of a board that has no time yet
_FIRST_PAUSE_MS = const(250)
_FULL_FRAME = const(160)  # readings, roughly
_CALM_SLOTS = const(48)  # 16 readings
_LONG_FLIGHT = const(16)
_RESEND = const(1)


class Session:
    def __init__(self, link: "Link", frames: "Frames", outbox: "Outbox", sync: bytes) -> None:
        self._link = link
        self._frames = frames
        self._outbox = outbox
        self.sync = sync
        self.hurry = self.greeted = False
        # While the ring holds fewer slots than this, there is only a commit to wait for.
        self.calm_below = 0
        self.reconnects = self.bad_acks = 0
        self.last_error: str | None = None
        self.is_open = self._failed = self._asking = self._urgent = False
        self._wanted = b""
        self._pause_ms = self._backoff_ms = 0
        self._jitter = outbox.ring.boot[0] << 8 | outbox.ring.boot[1]
        self._sent_at = self._rewound_at = self._opened_at = 0  # uptimes
        self._echo = -1
        self._idle_ms = 0  # since the last frame, in real time
        self._heap_age_ms = 0
        # Attended time since: the last frame, a question with no answer, progress or a rewind,
        # and progress alone.
        self._sent_ms = self._silent_ms = self._stuck_ms = self.waited_ms = 0
        self._waiting = False

    def stalled(self) -> bool:
        """Have the acks stopped coming?"""
        return self._failed or self.waited_ms > _STALLED_MS

    def elapse(self, real_ms: int) -> None:
        step = min(real_ms, _MAX_STEP_MS)
        self._pause_ms = max(0, self._pause_ms - real_ms)
        self._idle_ms = min(self._idle_ms + real_ms, _HEARTBEAT_MS)
        self._heap_age_ms = min(self._heap_age_ms + real_ms, _HEARTBEAT_MS)
        self._sent_ms = min(self._sent_ms + step, _HEARTBEAT_MS)
        self._silent_ms = self._silent_ms + step if self._asking else 0
        self._stuck_ms = self._stuck_ms + step if self._outbox.flight else 0
        self.waited_ms = min(self.waited_ms + step, _HEARTBEAT_MS) if self._waiting else 0

    def retry_now(self) -> None:
        self._pause_ms = self._backoff_ms = 0

    def step(self) -> bool:
        """Do one piece of work. False when there is none."""
        self.calm_below = 0
        try:
            worked = self._step()
        except (OSError, ValueError, MemoryError) as error:
            self._recover(error)
            worked = False
        self._waiting = self._outbox.ring.used > 0 or self._outbox.backlog()
        return worked

    def close(self) -> None:
        self.is_open = self.greeted = self._asking = False
        self.calm_below = 0
        self._outbox.rewind()
        self._link.close()

    def _recover(self, error: Exception) -> None:
        """Every failure of every link ends here."""
        self.close()
        self._failed = True
        self.reconnects += 1
        self.last_error = "link: " + (str(error) or repr(error))
        self._backoff_ms = min(2 * self._backoff_ms or _FIRST_PAUSE_MS, self._link.max_pause_ms)
        self._jitter = (self._jitter * 4093 + 1) & 0xFFFF
        self._pause_ms = self._backoff_ms - (self._backoff_ms * (self._jitter >> 8) >> 9)

    def _step(self) -> bool:
        link = self._link
        if not self.is_open:
            if self._pause_ms:
                return False
            self.is_open = self._asking = True
            self._silent_ms = 0
            self._sent_ms = self._heap_age_ms = _HEARTBEAT_MS
            self._wanted = b""
            self._opened_at = self._outbox.ring.uptime()
            link.open()
            return True
        ack = link.receive()
        if ack is not None:
            self._take_ack(ack)
        if self._silent_ms > (_SILENCE_MS if self.greeted else link.connect_ms):
            raise OSError("no answer from the gateway")
        return (link.ready() and self._send_next()) or ack is not None

    def _send_next(self) -> bool:
        if not self.greeted:
            return self._sent_ms >= _HELLO_MS and self._send(READINGS, BODY, False)
        outbox = self._outbox
        out = self._frames.buffer
        if self._wanted:
            shape = self._wanted[:8] + outbox.shape(self._wanted[:8])
            self._wanted = self._wanted[8:]
            pack_into(str(len(shape)) + "s", out, BODY, shape)
            return self._send(SHAPE, BODY + len(shape), False)
        if self._stuck_ms >= _RESEND_MS:
            self._rewind()
        ring = outbox.ring
        urgent = (
            self.hurry
            or outbox.backlog()
            or 2 * ring.used > ring.capacity
            or len(outbox.flight) >= _LONG_FLIGHT
        )
        unsent = outbox.unsent()
        due = urgent and (self.hurry or outbox.backlog() or not outbox.flight)
        linger_ms = _LONG_LINGER_MS if outbox.flight and not urgent else _LINGER_MS
        if unsent and (due or unsent >= _FULL_FRAME or self._idle_ms >= linger_ms):
            end = outbox.next_run(out, BODY, BODY_END)
            return self._send(READINGS, end, urgent) if end else True
        quiet = self._idle_ms >= (_HEARTBEAT_MS if self.sync[0] else _ASK_TIME_MS)
        if quiet or (urgent and outbox.flight and not self._urgent):
            return self._send(READINGS, BODY, urgent)
        if linger_ms == _LONG_LINGER_MS:
            self.calm_below = min(ring.used + _CALM_SLOTS, ring.capacity // 2)
        return False

    def _send(self, kind: int, end: int, urgent: bool) -> bool:
        frames = self._frames
        if self._heap_age_ms >= _HEARTBEAT_MS:
            self._heap_age_ms = 0
            frames.measure_heap()
        self._sent_at = frames.seal(kind, urgent, end, self.sync, self.reconnects)
        self._link.send(frames.buffer, end + 32)
        self._sent_ms = 0
        if kind == READINGS:
            self._idle_ms = 0
            self._urgent = urgent
            self._asking = True
        return True

    def _rewind(self) -> None:
        self._outbox.rewind()
        self._rewound_at = self._outbox.ring.uptime()
        self._stuck_ms = 0
        self._idle_ms = _LINGER_MS

    def _take_ack(self, data: bytes) -> None:
        ack = self._frames.open_ack(data)
        if ack is None:
            self.bad_acks += 1
            return
        flags, echo, sync, boot, until, wanted = ack
        outbox = self._outbox
        news = outbox.acked(boot, until)
        if news:
            self._stuck_ms = self.waited_ms = 0
        fresh = echo > self._echo
        if news or fresh:  # a repeated ack is no sign of life
            self._silent_ms = 0
            self._asking = len(outbox.flight) > 0 or not self.greeted
        if fresh and echo >= self._opened_at:
            self._echo = echo
            age_ms = self._sent_ms if echo == self._sent_at else outbox.ring.uptime() - echo
            if not self.greeted:
                self._greet()
            if sync[0] and age_ms <= _PROMPT_MS:
                if self.sync == NO_SYNC:
                    self._idle_ms = _HEARTBEAT_MS  # confirm it now: readings may be waiting for it
                self.sync = sync
        outbox.ring.adopt(self.sync)
        # Every frame in flight may be answered like this; going back once is enough.
        if flags & _RESEND and outbox.flight and (echo >= self._rewound_at or (wanted and fresh)):
            self._wanted = wanted
            self._rewind()

    def _greet(self) -> None:
        self.greeted = True
        self._failed = self._asking = False
        self._backoff_ms = 0
        self._idle_ms = _LINGER_MS
        self.last_error = None
