"""The conversation with the gateway: greet, send, take acks, resend, and recover.

Deadlines run on attended time, in which a pause between two polls counts for half a second at
most. A program that polls once a minute has not been kept waiting for a minute. Nor does the time
count that the board itself takes over a frame or a handshake.
"""

from struct import pack_into

from ._frames import (
    ANSWER,
    BODY,
    HAS_ORDERS,
    LIVE,
    ORDER,
    PROMPT,
    PUNCTUAL_MS,
    READINGS,
    REPLY,
    RESEND,
    SEND_NOW,
    SHAPE,
    TAG,
    TAKES_PROMPTS,
)
from ._ring import NO_SYNC
from ._runtime import IDLE, TICKS, WORKED, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, Protocol

    from ._frames import Frames
    from ._outbox import Outbox

    class Link(Protocol):
        """Never blocks, and raises OSError or ValueError for any failure."""

        connect_ms: int  # the deadline for being greeted
        max_pause_ms: int  # between attempts
        worked: int  # what the last `receive` did besides: IDLE, WORKED or BRIEF

        def open(self) -> None: ...
        def ready(self) -> bool: ...
        def send(self, frame: bytearray, length: int) -> None: ...
        def receive(self) -> bytes | None:
            """An ack or an order; or nothing, as bytes, if the gateway may have restarted."""

        def lost(self) -> None:
            """What was sent has gone unanswered."""

        def trouble(self) -> str | None:
            """Why it is not ready, if it knows."""

        def close(self) -> None: ...


# The states.
_PAUSED = const(0)  # the link is closed, until the next attempt
_CONNECTING = const(1)  # it is open, and not yet ready for frames
_GREETING = const(2)  # hellos go out, until one is acked
_CONNECTED = const(3)
_DOUBTING = const(4)  # as connected, while hellos test the word that the gateway has restarted
# The events.
_OPENED = const(0)
_READY = const(1)
_ANSWERED = const(2)  # by an authentic ack to a new frame
_DOUBTED = const(3)
_CLOSED = const(4)  # by the program, a failure, or a deadline

# An event that a state does not name changes nothing.
_TRANSITIONS = {
    _PAUSED: {_OPENED: _CONNECTING},
    _CONNECTING: {_READY: _GREETING, _CLOSED: _PAUSED},
    _GREETING: {_ANSWERED: _CONNECTED, _CLOSED: _PAUSED},
    _CONNECTED: {_DOUBTED: _DOUBTING, _CLOSED: _PAUSED},
    _DOUBTING: {_ANSWERED: _CONNECTED, _CLOSED: _PAUSED},
}

_LONGEST_PAUSE_MS = const(500)  # of attended time
_LINGER_MS = const(100)  # readings that follow each other closely share a frame
# A frame that is not yet acked shows that the gateway is waiting for its next commit, a second
# after the last. Two more frames reach it in time.
_LONG_LINGER_MS = const(450)
_HELLO_MS = const(1000)
_PROBE_MS = const(300)  # between hellos, in doubt
_DOUBT_MS = const(1200)  # the deadline for their answer
_PROMPT_MS = const(1500)  # an ack any later than this does not set the time
_RESEND_MS = const(2000)
_STALLED_MS = const(2500)
_SILENCE_MS = const(6000)
_HEARTBEAT_MS = const(20000)
_ASK_TIME_MS = const(2000)  # the heartbeat of a board that has no time yet
_ATTENTION_MS = const(1500)  # the wait for an order that the gateway has announced
_STALE_MS = const(300000)  # half the age at which the gateway no longer trusts a sync
_HEAP_MS = const(60000)  # between walks of the heap
_FIRST_PAUSE_MS = const(250)
_FULL_FRAME = const(160)  # readings, roughly
_LONG_FLIGHT = const(16)  # frames, at which the board asks for a commit
_CALM_MS = const(100)  # the longest that a poll with nothing to send leaves the link unread
_CALM_SLOTS = const(48)  # 16 readings
_ALERT_MS = const(250)  # after a prompt every poll reads the link, since they come in rounds
_ANSWER_END = const(91)


class Session:
    def __init__(self, link: "Link", frames: "Frames", outbox: "Outbox", sync: bytes) -> None:
        self._link = link
        self._frames = frames
        self._outbox = outbox
        self._ring = ring = outbox.ring
        self._state = _PAUSED
        self.sync = sync
        self.hurry = False
        self.pressing = False  # what is unsent should go at once, and asks for no commit
        self._prompt = b""  # the token of one that is still to be answered
        self._unread_ms = 0  # for how long it may have lain in the link
        self.reconnects = self.bad_acks = 0
        self.heartbeat_ms = _HEARTBEAT_MS
        self.order = self.reply = b""  # one that is authentic, and the body of a frame to send
        self._error: str | None = None  # why the last attempt ended, until the next is greeted
        # There is nothing to do for so long, while the ring holds fewer slots than that.
        self.calm_ms = self.calm_below = 0
        # Steps that are left to take, and the method to go on with after them.
        self._steps: Iterable[int] = ()
        self._then: Callable[[Session], None] | None = None
        self._ack = self._wanted = b""
        self._kind = READINGS
        self._end = 0  # of the body of the frame being made
        self._urgent = self._has_urged = self._occupied = False
        self._pause_ms = self._backoff_ms = 0
        self._jitter = ring.boot[0] << 8 | ring.boot[1]
        # Moments in real time: this poll, the last frame, when the time was last given or asked
        # for, when it was last given, the last walk of the heap, and the start of the pause.
        self._now = self._framed = self._timed = self._given = self._paused = ring.now()
        self._walked = self._now - _HEAP_MS
        self._looked = self._now  # when the link last had nothing
        self._prompted = self._now - _ALERT_MS
        # Moments in attended time: this poll, the last frame, hello and ack, a question with no
        # answer yet, the last progress or rewind, and the last progress with readings still held.
        self._clock = self._sent = self._hailed = self._received = self._moved = 0
        self._asked: int | None = None
        self._waiting: int | None = None
        self._called: int | None = None  # when the gateway last showed that it has orders
        # Uptimes of frames. Acks to older ones are no sign of life, no reason to go back again,
        # and no source of time.
        self._answered_at = self._late_at = -1
        self._rewound_at = 0
        # Uptimes: of the last frame that was answered, and of a change that a frame should tell.
        self.heard_at = self.news_at = -1

    def connected(self) -> bool:
        return self._state >= _CONNECTED

    def connecting(self) -> bool:
        return _PAUSED < self._state < _CONNECTED

    def error(self) -> str | None:
        trouble = None if self.connected() else self._link.trouble()
        return "link: " + trouble if trouble else self._error

    def waited_ms(self) -> int:
        """For how long readings have been held with no ack."""
        return 0 if self._waiting is None else (self._clock - self._waiting) & TICKS

    def stalled(self) -> bool:
        """Have the acks stopped coming?"""
        return self._error is not None or self.waited_ms() > _STALLED_MS

    def attend(self) -> None:
        self._called = self._clock

    def attending(self) -> bool:
        """Is an order on its way?"""
        return self._called is not None and (self._clock - self._called) & TICKS < _ATTENTION_MS

    def elapse(self) -> int:
        """Begin a poll. Returns the time since the last."""
        now = self._ring.now()
        gap = (now - self._now) & TICKS
        self._now = now
        if not self._occupied:
            self._clock += gap if gap < _LONGEST_PAUSE_MS else _LONGEST_PAUSE_MS
            self._clock &= TICKS
        return gap

    def retry_now(self) -> None:
        self._pause_ms = self._backoff_ms = self.calm_below = 0

    def step(self) -> int:
        """Do one piece of work."""
        self.calm_below = 0
        self._occupied = False
        try:
            worked = self._go_on() if self._then else self._step()
        except (OSError, ValueError, MemoryError, RuntimeError) as error:  # the last: a full stack
            self._recover(error)
            worked = IDLE
        if not (self._ring.used or self._outbox.backlog()):
            self._waiting = None
        elif self._waiting is None:
            self._waiting = self._clock
        return worked

    def holds_buffer(self) -> bool:
        """Is a frame half made?"""
        return self._then in (Session._seal_filled, Session._transmit)

    def drop_frame(self) -> None:
        """Give up a frame that is half made, to be made again later."""
        if self.holds_buffer():
            self._drop_steps()
            self._outbox.rewind()

    def close(self) -> None:
        self._on(_CLOSED)
        self._drop_steps()
        self._asked = None
        self.calm_below = 0
        self._outbox.rewind()
        self._link.close()

    def _on(self, event: int) -> bool:
        """True if the state has changed."""
        before = self._state
        self._state = _TRANSITIONS[before].get(event, before)
        return self._state != before

    def _recover(self, error: Exception) -> None:
        """Every failure of every link ends here."""
        self.close()
        self.reconnects += 1
        self._error = "link: " + (str(error) or repr(error))
        self._backoff_ms = min(2 * self._backoff_ms or _FIRST_PAUSE_MS, self._link.max_pause_ms)
        self._jitter = (self._jitter * 4093 + 1) & 0xFFFF
        self._pause_ms = self._backoff_ms - (self._backoff_ms * (self._jitter >> 8) >> 9)
        self._paused = self._now

    def _after(self, steps: "Iterable[int]", then: "Callable[[Session], None]") -> None:
        self._steps = steps
        self._then = then

    def _drop_steps(self) -> None:
        steps: Any = self._steps
        self._steps = ()
        self._then = None
        if steps:
            steps.close()  # it may have a file of the spool open

    def _go_on(self) -> int:
        """Take the next of the steps. Where there are none, go straight on to what follows."""
        while self._then:
            for worked in self._steps:
                self._occupied = self._then != Session._take_ack
                return worked
            then = self._then
            self._steps = ()
            self._then = None
            then(self)
        return WORKED

    def _step(self) -> int:
        if self._state == _PAUSED:
            return self._open_if_due()
        link = self._link
        ack = link.receive()
        if ack is not None:
            self._receive(ack)
        elif link.worked:
            self._occupied = self._state == _CONNECTING
            return link.worked
        else:
            self._looked = self._now
            self._check_deadline()
            if link.ready():
                self._choose_frame()
            if not self._then:
                return IDLE
        return self._go_on()

    def _open_if_due(self) -> int:
        if (self._now - self._paused) & TICKS < self._pause_ms:
            self._calm(_CALM_MS, _CALM_SLOTS)
            return IDLE
        self._on(_OPENED)
        self._pause_ms = 0
        self._asked = self._clock
        self._wanted = b""
        self._answered_at = max(self._answered_at, self._ring.uptime() - 1)
        self._link.open()
        return WORKED

    def _check_deadline(self) -> None:
        if self._asked is not None:
            limit_ms = _DOUBT_MS if self._state == _DOUBTING else _SILENCE_MS
            if self._state < _CONNECTED:
                limit_ms = self._link.connect_ms
            if (self._clock - self._asked) & TICKS > limit_ms:
                raise OSError(self._link.trouble() or "no answer from the gateway")

    # Sending

    def _choose_frame(self) -> None:
        if (self._now - self._walked) & TICKS >= _HEAP_MS:
            self._walked = self._now
            self._after(self._frames.measuring_heap(), Session._rest)
        elif self._state != _CONNECTED and self._hello_is_due():
            self._hailed = self._clock
            self._seal(READINGS, BODY, False)
        elif self._state >= _CONNECTED and self._wanted:
            self._kind = SHAPE
            self._after(self._outbox.filling_shape(self._wanted[:8]), Session._seal_filled)
            self._wanted = self._wanted[8:]
        elif self._state >= _CONNECTED and self._prompt and self.news_at <= self._frames.uptime:
            self._answer_prompt()
        elif self._state >= _CONNECTED:
            if self._outbox.flight and (self._clock - self._moved) & TICKS >= _RESEND_MS:
                self._link.lost()
                self._rewind()
            # Replies and readings take turns, so that neither can crowd out the other.
            if not self.reply or self._kind == REPLY:
                self._choose_readings(self._outbox)
            if self.reply and not self._then:
                end = BODY + len(self.reply)
                self._frames.buffer[BODY:end] = self.reply
                self.reply = b""
                self._seal(REPLY, end, False)

    def _answer_prompt(self) -> None:
        ring = self._ring
        count = ring.first + ring.count()
        pack_into(">8sQB", self._frames.buffer, BODY, self._prompt, count, self._unread_ms)
        self._prompt = b""
        self._seal(ANSWER, _ANSWER_END, self._urgent)

    def _rest(self) -> None:
        pass

    def _hello_is_due(self) -> bool:
        every_ms = _PROBE_MS if self._state == _DOUBTING else _HELLO_MS
        first = self._on(_READY) or self._asked is None
        return first or (self._clock - self._hailed) & TICKS >= every_ms

    def _choose_readings(self, outbox: "Outbox") -> None:
        eager = self.hurry or outbox.backlog()
        urgent = eager or 2 * self._ring.used > self._ring.capacity
        urgent = urgent or len(outbox.flight) >= _LONG_FLIGHT
        wait_ms = _LONG_LINGER_MS if outbox.flight and not urgent else _LINGER_MS
        wait_ms -= (self._now - self._framed) & TICKS
        unsent = self._unsent(outbox)
        eager = eager or outbox.is_live
        eager = eager or (urgent and not (outbox.flight and self._urgent))  # no commit is asked for
        if (self._end > BODY or self._given == self._timed) and self._is_long_since(self._timed):
            self._seal(READINGS, BODY, urgent)  # runs' acks have come too late, or nobody polled
        elif (
            self._end == BODY
            and (self._now - self._given) & TICKS >= _STALE_MS
            and (self._clock - self._sent) & TICKS < _LONG_LINGER_MS
            and 4 * self._ring.used < self._ring.capacity  # the wait can cost a whole poll
        ):
            pass  # for the hello's answer: with a stale sync, readings are stored as estimates
        elif unsent and (eager or wait_ms <= 0 or unsent >= _FULL_FRAME):
            self._kind = READINGS
            self._urgent = urgent
            self._moved = self._moved if outbox.flight else self._clock
            self._after(outbox.filling(), Session._seal_filled)
        elif self._is_long_since(self._framed) or (urgent and outbox.flight and not self._urgent):
            self._seal(READINGS, BODY, urgent)
        elif self.news_at > self._frames.uptime:
            if self._ring.uptime() >= self.news_at:
                self._seal(READINGS, BODY, urgent)
        elif urgent or not (self._asked is None or outbox.flight) or self.attending():
            pass  # the answer comes at once
        elif wait_ms > 0:
            self._calm(wait_ms, _CALM_SLOTS)
        else:
            self._calm(_CALM_MS, _CALM_SLOTS if unsent or outbox.flight else 1)

    def _unsent(self, outbox: "Outbox") -> int:
        """An interrupt may record at any point of this."""
        pressing = self.pressing
        self.pressing = False
        unsent = outbox.unsent()
        outbox.is_live = pressing and not outbox.backlog()
        if pressing and (unsent or outbox.is_held_up()):
            self.pressing = True
        return unsent

    def _is_long_since(self, moment: int) -> bool:
        since_ms = (self._now - moment) & TICKS
        return since_ms >= self.heartbeat_ms or (since_ms >= _ASK_TIME_MS and not self.sync[0])

    def _calm(self, duration_ms: int, slots: int) -> None:
        self.calm_ms = duration_ms if duration_ms < _CALM_MS else _CALM_MS
        self.calm_below = min(self._ring.used + slots, self._ring.capacity // 2)
        if self.pressing or (self._now - self._prompted) & TICKS < _ALERT_MS:
            self.calm_below = 0

    def _seal_filled(self) -> None:
        if self._outbox.end:
            self._seal(self._kind, self._outbox.end, self._urgent)

    def _seal(self, kind: int, end: int, urgent: bool) -> None:
        self._kind = kind
        self._end = end
        self._urgent = urgent
        flags = 0
        if kind == READINGS and end > BODY and self._outbox.is_live:
            # Only one of them urges, or each would cost a commit.
            flags = LIVE | TAKES_PROMPTS | (urgent and not self._has_urged)
            self._has_urged = urgent
        elif kind == READINGS:
            flags = TAKES_PROMPTS | urgent
        self._frames.put_header(kind, flags, self.sync)
        self._frames.put_health(self.reconnects)
        self._after(self._frames.sealing(end), Session._transmit)

    def _transmit(self) -> None:
        frames = self._frames
        late = self._ring.uptime() - frames.uptime > PUNCTUAL_MS
        self._link.send(frames.buffer, self._end + TAG)
        late = late or not self._link.ready()  # its end leaves in a later step
        if late:
            self._late_at = frames.uptime
        self._sent = self._clock
        if self._kind == READINGS:
            self._framed = self._now
            if self._end == BODY:
                self._timed = self._now
            if self._asked is None:
                self._asked = self._clock

    def _rewind(self) -> None:
        self._outbox.rewind()
        self._rewound_at = self._ring.uptime()
        self._framed = self._now - _LINGER_MS

    # Receiving

    def _receive(self, ack: bytes) -> None:
        if not ack:
            if self._on(_DOUBTED):
                self._asked = None
            return
        steps = self._frames.checking(ack)
        if steps is None:
            self.bad_acks += 1
            return
        self._ack = ack
        self._received = self._clock
        self._after(steps, Session._take_ack)

    def _take_ack(self) -> None:
        ack = self._frames
        if not ack.open_ack(self._ack):
            self.bad_acks += 1
            return
        if self._ack[1] == ORDER:
            self.order = self._ack
            return
        if ack.says & PROMPT:
            self._take_prompt(ack)
            return
        news = self._outbox.acked(ack.run_boot, ack.until)
        fresh = ack.echo > self._answered_at
        if news or fresh:
            self._take_back_time()
        if news:
            self._moved = self._waiting = self._clock
            self._has_urged = False
        if fresh:
            self._answered_at = self.heard_at = ack.echo
            self._greet()
            self._take_time(ack)
        if not ack.says & HAS_ORDERS:
            self._called = None
        elif fresh:
            self.attend()
        if (news or fresh) and self._state == _CONNECTED:  # a repeated ack is no sign of life
            self._asked = self._clock if self._outbox.flight else None
        self._ring.adopt(self.sync)
        # Every frame in flight may be answered like this; going back once is enough.
        unheeded = ack.echo >= self._rewound_at or (ack.wanted and fresh)
        if ack.says & RESEND and self._outbox.flight and unheeded:
            self._wanted = ack.wanted
            self._rewind()

    def _take_prompt(self, ack: "Frames") -> None:
        """It may be an old one, played again. So it is no sign of life, and changes nothing."""
        self._prompt = ack.run_boot
        self._prompted = self._now
        self._unread_ms = min((self._now - self._looked) & TICKS, 255)
        if ack.says & SEND_NOW:
            self.pressing = True

    def _take_back_time(self) -> None:
        """Where checking an ack takes several polls, a true one costs no attended time."""
        if self._clock != self._received:
            self._clock = self._received
            self._waiting = None if self._waiting is None else self._clock

    def _greet(self) -> None:
        if self._on(_ANSWERED):
            self._backoff_ms = 0
            self._framed = self._now - _LINGER_MS
            self._error = None

    def _take_time(self, ack: "Frames") -> None:
        age_ms = (self._clock - self._sent) & TICKS
        if ack.echo != ack.uptime:  # it answers an earlier frame than the last
            age_ms = self._ring.uptime() - ack.echo
        if ack.sync[0] and age_ms <= _PROMPT_MS and ack.echo > self._late_at:
            if self.sync == NO_SYNC:  # confirm it now: readings may be waiting for it
                self._framed = self._now - _HEARTBEAT_MS
            self.sync = ack.sync
            self._timed = self._given = self._now
