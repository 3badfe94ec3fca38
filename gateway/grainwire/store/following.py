"""Readings as they come, for a program beside the gateway.

The store's feed has every reading, once it is committed. A live reader also listens to the running
gateway, which sends readings sooner. Each is given by whichever has it first.
"""

import asyncio
import logging
import select
import socket
import threading
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import msgpack

from ..oms.grain import address, read_trusted
from ..oms.shape import Shape, shape_of
from ..oms.upgrade import Stamp, parse_stamp, stamp_text
from .filter import Filter
from .gateway_line import NoGatewayError, calling
from .opening import Place, open_storage
from .readings.lens import Lens
from .readings.segment import Segment
from .readings.sensor import Reading, number, readings_in

MAX_WAITING = 5000  # readings for one reader: 25 s at 200 Hz, and a few MB
_LOOK_S = 0.05  # for a commit, and for a gateway that has started
_FEED_READINGS = 500  # at a time, so that live ones need not wait long
_SPANS = 64  # a boot; each break in the line begins one, and the commit soon overtakes it

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Followed:
    """One reading from a `Follower`.

    `value` is a number or a text, with corrections applied. For a sensor with channels it is a dict
    of them, which is also `channels`. `clock` says how `time_ms` is known. `skipped` counts the
    readings that this reader missed just before this one. `blob` is the reading's grain.
    """

    device: str | None
    observer_id: str
    observer_type: str
    unit: str
    value: float | str | dict[str, float | str]
    channels: dict[str, float | str]
    time_ms: int
    clock: str | None
    skipped: int  # how many this reader has missed, just before this one
    blob: bytes = field(repr=False)  # its grain, as it is stored

    @property
    def sensor(self) -> str:
        """The same as `observer_id`."""
        return self.observer_id

    @property
    def address(self) -> str:
        """The address of its grain, as it is or will be stored."""
        return address(self.blob)


def _followed(reading: Reading, skipped: int) -> Followed:
    values: dict[str, float | str] = {
        channel: text if (value := number(text)) is None else value
        for channel, text in reading.texts.items()
    }
    one, whole = reading.sensor, values.pop("", None)
    named = (one.device, one.observer_id, one.observer_type, one.unit)
    taken = (values if whole is None else whole, values, reading.time_ms, reading.clock)
    return Followed(*named, *taken, skipped, reading.grain)


class Early(NamedTuple):
    """Readings before their commit: all that is valid in a span of a boot's numbers.

    There is no span where the gateway gives the numbers, since a crash would free them for others.
    """

    boot: str
    span: tuple[int, int] | None
    parts: list[tuple[Shape, Stamp, Segment]]


def pack_early(early: Early) -> bytes:
    parts = [
        (shape.sample, stamp_text(stamp), one.sequences, one.created, one.times, one.columns)
        for shape, stamp, one in early.parts
    ]
    packed: bytes = msgpack.packb((early.boot, early.span, parts))
    return packed


class Batch(NamedTuple):
    skipped: int  # before these
    readings: list[Reading]


class Intake:
    """Gathers readings in a thread of its own, so that a slow reader holds up nothing."""

    def __init__(
        self,
        place: Place,
        wanted: Filter,
        live: bool,
        tap: Callable[[list[Reading]], None] | None = None,
    ) -> None:
        """A `tap` is given the readings instead, as they are stored, and none is skipped."""
        self._give = tap or self._queue
        self.is_closed = False
        self.failure: Exception | None = None
        self.skipped = 0  # since the last that was taken
        self.waiting: deque[Reading] = deque()
        self.changed = threading.Condition()  # guards the four above
        self.wakers: set[Callable[[], object]] = set()
        self._wanted, self._live = wanted, live
        self._by_sensor = wanted == Filter(wanted.device, wanted.observer_id, wanted.observer_type)
        self._turn = threading.RLock()  # for the store, and all below
        self._spans: dict[str, list[list[int]]] = defaultdict(list)  # by boot: what came live
        self._grains: dict[bytes, None] = {}  # what came live with no span
        self._lens: Lens | None = None  # until the next look at the store
        self._fed: dict[tuple[str, str, str], int] = {}  # by boot and sensor: the last committed
        self._line = ExitStack()
        self._socket: socket.socket | None = None
        self._storage = open_storage(place)
        self._feed = self._storage.raw_feed()
        self._connect()
        self._thread = threading.Thread(target=self._run, name="follow", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self.changed:
            self.is_closed = True
            self.waiting.clear()
            self._tell()

    def join(self) -> None:
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def read_commits(self) -> None:
        """Everything that is committed by now."""
        while self._read_feed():
            pass

    def _run(self) -> None:
        look_at = 0.0
        try:
            while not self.is_closed:
                if time.monotonic() >= look_at:
                    self._connect()
                    # Without `live` nothing is skipped: the store keeps it until there is room.
                    has_room = self._live or len(self.waiting) < MAX_WAITING
                    is_busy = has_room and self._read_feed()
                    look_at = time.monotonic() + (0 if is_busy else _LOOK_S)
                self._listen(max(0, look_at - time.monotonic()))
        except Exception as error:  # it is raised to the reader
            with self.changed:
                self.failure = error
                self._tell()
        finally:
            with self._turn:
                self._line.close()
                self._storage.close()

    def _connect(self) -> None:
        if self._socket or not (self._live and self._storage.path):
            return
        with suppress(NoGatewayError, OSError):
            answer, line = self._line.enter_context(calling(self._storage.path, {"follow": 1}))
            self._socket, self._unpacker = line, msgpack.Unpacker()
            if answer.get("follows"):
                line.sendall(b"\n")  # so that nothing came with the answer
            else:
                _log.warning("readings come only after their commit: restart the gateway")

    def _listen(self, wait_s: float) -> None:
        if self._socket is None:
            time.sleep(wait_s)
            return
        watch = select.poll()
        watch.register(self._socket, select.POLLIN)
        if not watch.poll(1000 * wait_s):
            return
        data = b""
        with suppress(OSError):
            data = self._socket.recv(1 << 16)
        if not data:
            self._line.close()
            self._socket = None
        self._unpacker.feed(data)
        for boot, span, packed in self._unpacker:
            parts = [(shape_of(a), parse_stamp(b), Segment(*rest)) for a, b, *rest in packed]
            with self._turn:
                self._take_early(Early(boot, span, parts))

    def _take_early(self, early: Early) -> None:
        spans = self._spans[early.boot]
        is_next = bool(early.span and spans and spans[-1][0] <= early.span[0] <= spans[-1][1])
        if not is_next:
            self.read_commits()  # what lies between goes first
        readings = [
            reading
            for shape, stamp, segment in early.parts
            if self._wanted.observer_id in (None, shape.observer_id)
            for reading in readings_in(shape, stamp, segment)
            if _number(reading) > self._fed.get(_stream(reading), -1)
            and not self._came_early(reading)
        ]
        if early.span is None:
            self._grains |= dict.fromkeys(reading.grain for reading in readings)
            while len(self._grains) > MAX_WAITING:
                del self._grains[next(iter(self._grains))]
        elif is_next:
            spans[-1][1] = max(spans[-1][1], early.span[1])
        else:
            spans[:] = [*spans[1 - _SPANS :], list(early.span)]
        self._give(sorted(readings, key=_number))

    def _read_feed(self) -> bool:
        """True if there may be more."""
        with self._turn:
            if self.is_closed or self.failure:
                return False
            found, self._lens = self._feed.poll(_FEED_READINGS), None
            named = [r for r in found if self._wanted.observer_id in (None, r.sensor.observer_id)]
            for reading in named if self._live else ():
                key = _stream(reading)
                self._fed[key] = max(_number(reading), self._fed.get(key, -1))
            self._give([reading for reading in named if not self._came_early(reading)])
            return len(found) >= _FEED_READINGS

    def _came_early(self, reading: Reading) -> bool:
        spans = self._spans.get(reading.boot, ())
        return any(a <= _number(reading) < b for a, b in spans) or reading.grain in self._grains

    def _queue(self, stored: list[Reading]) -> None:
        if not stored:
            return
        self._lens = self._lens or self._storage.lens()
        corrected = filter(None, map(self._lens.reading, stored))
        readings = list(filter(self._is_wanted, corrected))
        with self.changed:
            if readings and not self.is_closed:
                self.waiting += readings
                while self._live and len(self.waiting) > MAX_WAITING:
                    self.waiting.popleft()
                    self.skipped += 1
                self._tell()

    def _is_wanted(self, reading: Reading) -> bool:
        wanted, sensor = self._wanted, reading.sensor
        names = (None, sensor.key[0], sensor.key[0].partition("@")[0])
        if wanted.device not in names or wanted.observer_type not in (None, sensor.observer_type):
            return False
        return self._by_sensor or replace(wanted, device=None).matches(
            read_trusted(reading.grain).fields
        )

    def _tell(self) -> None:
        self.changed.notify_all()
        for wake in self.wakers:
            with suppress(RuntimeError):  # its event loop has been closed
                wake()


def _stream(reading: Reading) -> tuple[str, str, str]:
    return reading.boot, reading.sensor.observer_id, reading.sensor.unit


def _number(reading: Reading) -> int:
    return int(reading.sequence) if reading.sequence.isdecimal() else -1


class Follower:
    """New readings, for `for` or `async for`. It is made by `Store.follow`.

    It waits through a restart of the gateway, and gives a sensor's readings in their order.
    """

    def __init__(self, place: Place, wanted: Filter, *, live: bool) -> None:
        self._intake = Intake(place, wanted, live)
        self._taken_skipped = 0
        weakref.finalize(self, self._intake.close)

    @property
    def skipped(self) -> int:
        """How many readings it has missed in all, by falling behind."""
        return self._taken_skipped + self._intake.skipped

    def close(self) -> None:
        """End the loop, from any thread."""
        self._intake.close()
        self._intake.join()

    async def aclose(self) -> None:
        """Close it under asyncio."""
        await asyncio.to_thread(self.close)

    def __enter__(self) -> "Follower":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Follower":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __iter__(self) -> "Follower":
        return self

    def __aiter__(self) -> "Follower":
        return self

    def __next__(self) -> Followed:
        if (reading := self.get()) is None:
            raise StopIteration
        return reading

    async def __anext__(self) -> Followed:
        while (reading := self.get(0)) is None:
            if self._intake.is_closed:
                raise StopAsyncIteration
            await self.arrival()
        return reading

    def get(self, timeout: float | None = None) -> Followed | None:
        """Return the next reading, or None at the timeout.

        The timeout is in seconds. It also returns None once it is closed.
        """
        skipped, readings = self.take(timeout, 1)
        if skipped and skipped == self._taken_skipped:
            _log.warning("a slow reader has skipped %d readings: see `skipped`", skipped)
        return _followed(readings[0], skipped) if readings else None

    def take(self, timeout: float | None = 0, most: int = MAX_WAITING) -> Batch:
        """For this package: all that waits, once anything does."""
        intake = self._intake
        with intake.changed:
            intake.changed.wait_for(self._has_news, timeout)
            if intake.failure and not (intake.waiting or intake.is_closed):
                raise intake.failure
            readings = [intake.waiting.popleft() for _ in range(min(most, len(intake.waiting)))]
            skipped, intake.skipped = intake.skipped, 0
            self._taken_skipped += skipped
        return Batch(skipped, readings)

    def read_commits(self) -> None:
        """For this package: when it returns, all that was committed waits here or was taken."""
        self._intake.read_commits()

    async def arrival(self) -> None:
        """For this package: wait until `take` need not."""
        intake, stirred = self._intake, asyncio.Event()
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, stirred.set)
        with intake.changed:
            if self._has_news():
                return
            intake.wakers.add(wake)
        try:
            await stirred.wait()
        finally:
            with intake.changed:
                intake.wakers.discard(wake)

    def _has_news(self) -> bool:
        return bool(self._intake.waiting or self._intake.is_closed or self._intake.failure)
