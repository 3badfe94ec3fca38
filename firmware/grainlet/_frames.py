"""The bytes of frames and acks, as `docs/protocol.md` lays them out."""

from struct import pack_into, unpack_from

from . import __version__
from ._runtime import const, system
from ._sha256 import ENGINES, Hmac, derive, differs, engine_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._outbox import Outbox

MAX_FRAME = const(1024)
BODY = const(70)
BODY_END = const(992)
READINGS = const(1)
SHAPE = const(2)
_ACK = const(0x81)
_ACK_BODY = const(60)
_TAG = const(32)


class Frames:
    def __init__(self, buffer: bytearray, device: bytes, key: bytes, outbox: "Outbox") -> None:
        self.buffer = buffer
        self._device = device
        self._outbox = outbox
        self._frame_tag = Hmac(derive(key, b"grainlet frame"))
        self._ack_tag = Hmac(derive(key, b"grainlet ack"))
        self._about = bytes(
            [system.reset_cause(), ENGINES.index(engine_name())]
            + [int(part) for part in __version__.split(".")]
        )
        self._free_heap = 0

    def measure_heap(self) -> None:
        """It walks the whole heap, so it is not done for every frame."""
        self._free_heap = min(system.free_heap(), 0x3FFFFFFF)

    def seal(self, kind: int, urgent: bool, end: int, sync: bytes, reconnects: int) -> int:
        """Put header and tag around the body in `buffer[BODY:end]`. Returns the uptime sent."""
        outbox = self._outbox
        ring = outbox.ring
        out = self.buffer
        uptime = ring.uptime()
        pack_into(">BBB8s8sQ17s", out, 0, 1, kind, urgent, self._device, ring.boot, uptime, sync)
        pack_into(">BII", out, 44, 25, self._free_heap, outbox.pending())
        pack_into(">II", out, 53, ring.faults & 0x3FFFFFFF, ring.refused & 0x3FFFFFFF)
        pack_into(">HH5s", out, 61, reconnects & 0xFFFF, outbox.spool_errors & 0xFFFF, self._about)
        pack_into("32s", out, end, self._frame_tag.tag(out, end))
        return uptime

    def open_ack(self, ack: bytes) -> "tuple[int, int, bytes, bytes, int, bytes] | None":
        """Flags, echoed uptime, sync, the run's boot, its next number, and the shapes wanted.

        None unless the ack is authentic and meant for this boot.
        """
        end = len(ack) - _TAG
        if end < _ACK_BODY or end & 7 != 4 or differs(self._ack_tag.tag(ack, end), ack, end, _TAG):
            return None
        # Compared in place, since each field that is unpacked is an allocation.
        foreign = differs(self._device, ack, 3, 8) | differs(self._outbox.ring.boot, ack, 11, 8)
        if foreign or ack[0] != 1 or ack[1] != _ACK:
            return None
        echo, sync, run_boot, until = unpack_from(">Q17s8sQ", ack, 19)
        return ack[2], echo, sync, run_boot, until, ack[_ACK_BODY:end] if end > _ACK_BODY else b""
