"""The bytes of frames and acks, as `docs/reference/protocol.md` lays them out."""

from struct import pack_into, unpack_from

from . import __version__
from ._runtime import IDLE, WORKED, const, quickest, system
from ._sha256 import ENGINES, Hmac, derive, engine_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from ._outbox import Outbox

MAX_FRAME = const(1028)  # it holds the longest run that any release has spooled
MAX_ORDER = const(184)
TAG = const(32)
READINGS = const(1)
SHAPE = const(2)
REPLY = const(3)
ANSWER = const(4)  # to a prompt
ORDER = const(0x82)
_PROTOCOL = const(1)
_ACK = const(0x81)
# A frame's flags, besides the one that asks for a commit.
HAS_LOG = const(2)
TRYING_LINK = const(4)
TAKES_PROMPTS = const(8)
LIVE = const(16)
# An ack's.
RESEND = const(1)
HAS_ORDERS = const(2)
PROMPT = const(4)
SEND_NOW = const(8)

# Where the fields start. Up to the sync, every message has them, in either direction.
_KIND_AT = const(1)
_FLAGS_AT = const(2)
_SENDER_AT = const(3)  # the device, and its boot
_UPTIME_AT = const(19)
_SYNC_AT = const(27)
_COMMON_END = const(44)
# A frame goes on with the size of its health, the health, and a body.
_HEAP_AT = const(45)
_PENDING_AT = const(49)  # and the faults
_REFUSED_AT = const(57)
_FAILURES_AT = const(61)  # of the link, and of the spool
_ABOUT_AT = const(65)  # the reset cause, the SHA-256 engine and the version
STATE_AT = const(70)  # a checksum of what the board would say of itself
BODY = const(74)
RUN_AT = const(82)  # in a body of readings, after the oldest number held
# An ack goes on with a run's boot, the number below which it is settled, and shapes' ids.
_UNTIL_AT = const(52)
_WANTED_AT = const(60)
ORDER_AT = const(24)  # where an order's content starts

PUNCTUAL_MS = const(100)  # a frame that leaves longer after its uptime cannot ask for the time
_EARLY_MS = const(20)
_LOW_HEAP = const(16384)  # twice the figure at which the gateway warns

_differs = quickest("_entries").differs


class Frames:
    def __init__(
        self, buffer: bytearray, device: bytes, key: bytes, outbox: "Outbox", reset_cause: int
    ) -> None:
        self.buffer = buffer
        self.uptime = 0  # in the frame that was sealed last
        self.flags = 0
        self._view = memoryview(buffer)
        self._outbox = outbox
        self._sender = device + outbox.ring.boot
        self.use_key(key)
        self._block_ms = 0  # how long a block of the last tag took, with the pauses between polls
        buffer[0] = _PROTOCOL
        buffer[_SENDER_AT:_UPTIME_AT] = self._sender
        buffer[_COMMON_END] = BODY - _HEAP_AT
        about = [reset_cause, ENGINES.index(engine_name())]
        buffer[_ABOUT_AT:STATE_AT] = bytes(about + [int(part) for part in __version__.split(".")])

    def use_key(self, key: bytes) -> None:
        self.key = key
        self._frame_tag = Hmac(derive(key, b"grainlet frame"))
        self._ack_tag = Hmac(derive(key, b"grainlet ack"))

    def measuring_heap(self) -> "Iterator[int]":
        """Each step walks the whole heap. Garbage counts as used, unless it would look short."""
        free = system.free_heap()
        if 0 < free < _LOW_HEAP:
            yield WORKED
            system.collect()
            yield WORKED
            free = system.free_heap()
        pack_into(">I", self.buffer, _HEAP_AT, min(free, 0x3FFFFFFF))

    def put_header(self, kind: int, flags: int, sync: bytes) -> None:
        pack_into(">BB", self.buffer, _KIND_AT, kind, self.flags | flags)
        pack_into("17s", self.buffer, _SYNC_AT, sync)

    def put_health(self, reconnects: int) -> None:
        outbox = self._outbox
        out = self.buffer
        pack_into(">II", out, _PENDING_AT, outbox.pending(), outbox.ring.faults & 0x3FFFFFFF)
        pack_into(">I", out, _REFUSED_AT, outbox.ring.refused & 0x3FFFFFFF)
        pack_into(">HH", out, _FAILURES_AT, reconnects & 0xFFFF, outbox.spool_errors & 0xFFFF)

    def sealing(self, end: int) -> "Iterable[int]":
        """Put the uptime before the body in `buffer[BODY:end]`, and the tag after it."""
        if self._tagging(end, 0):
            return self._sealing_slowly(end)
        pack_into("32s", self.buffer, end, self._frame_tag.tag)
        return ()

    def _tagging(self, end: int, ahead_ms: int) -> "Iterable[int]":
        self.uptime = self._outbox.ring.uptime() + ahead_ms
        pack_into(">Q", self.buffer, _UPTIME_AT, self.uptime)
        return self._frame_tag.tagging(self._view[:end])

    def _sealing_slowly(self, end: int) -> "Iterator[int]":
        """A tag that takes several polls would make its frame late, and so the board's time.

        The frame gets the uptime at which it should be ready, and does not leave before then.
        """
        uptime = self._outbox.ring.uptime
        blocks = (end + 8) // 64 + 2
        for _ in range(3):  # again, if the polls have become quicker
            began = uptime()
            yield from self._tagging(end, max(0, self._block_ms * blocks - _EARLY_MS))
            yield WORKED
            self._block_ms = (uptime() - began) // blocks
            if self.uptime - uptime() < PUNCTUAL_MS:
                break
        while uptime() < self.uptime:
            yield IDLE
        pack_into("32s", self.buffer, end, self._frame_tag.tag)

    def checking(self, ack: bytes) -> "Iterable[int] | None":
        """The steps to take before `open_ack`. None if it is no order, and no ack for this boot."""
        end = len(ack) - TAG
        if end < ORDER_AT or ack[0] != _PROTOCOL:
            return None
        if ack[_KIND_AT] == ORDER:
            if len(ack) > MAX_ORDER:
                return None
        elif (
            ack[_KIND_AT] != _ACK
            or end < _WANTED_AT
            or (end - _WANTED_AT) % 8
            or _differs(self._sender, ack, _SENDER_AT, 16)
        ):
            return None
        return self._ack_tag.tagging(memoryview(ack)[:end])

    def open_ack(self, ack: bytes) -> bool:
        """Whether it is authentic. If so, and it is no order, its fields become attributes."""
        if _differs(self._ack_tag.tag, ack, len(ack) - TAG, TAG):
            return False
        if ack[_KIND_AT] == ORDER:
            return True
        self.says = ack[_FLAGS_AT]
        self.echo: int = unpack_from(">Q", ack, _UPTIME_AT)[0]
        self.sync = ack[_SYNC_AT:_COMMON_END]
        self.run_boot = ack[_COMMON_END:_UNTIL_AT]
        self.until: int = unpack_from(">Q", ack, _UNTIL_AT)[0]
        self.wanted = ack[_WANTED_AT:-TAG]
        return True
