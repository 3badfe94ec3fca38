"""The front desk: authenticates what links bring, answers what needs no disk, queues the rest.

Links call it from their own threads, so an arrival is timed even while a commit is under way.
"""

import logging
import math
import threading
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, islice
from typing import NamedTuple, Protocol, TypeVar

from ..oms.errors import GrainError
from ..store.devices import Boot, Device
from ..store.keys import DeviceKey
from ..store.sqlite.devices import KEPT_BYTES
from . import frames
from .clock import Clock, Moment
from .completeness import Completeness
from .foreign.discovery import Announcements
from .foreign.messages import Message, Value, values_in
from .foreign.source import Source, is_board, source_of
from .frames import Frame, FrameError, Run, Sync
from .presence import Heard, Presence, Turns
from .prompting import Prompting
from .roster import Enrolled, Roster
from .verification import Definition, define

Reply = Callable[[bytes], None]
Confirm = Callable[[], object]

MAX_QUEUED_FRAMES = 64  # a device; a board resends what was dropped
_LEAST_WEIGHT, _FULL_WEIGHT = 4, 160  # of a frame, in readings
_MAX_WEIGHT = MAX_QUEUED_FRAMES * _FULL_WEIGHT
MAX_QUEUED_GRAINS = 20_000  # a plain device, which cannot
FOREIGN_READINGS_A_MINUTE = 60_000  # a device; as many as a sketch can print at 115200 baud
_BATCH_READINGS = 16_384
_MAX_SHAPES = 512  # a device
_MAX_BOOTS = 4
_SHORT_BODY = 256  # a longer one is let go while its run waits

_log = logging.getLogger(__name__)
_K = TypeVar("_K")
_V = TypeVar("_V")


class Arrival(NamedTuple):
    """A run of readings, waiting for the commit."""

    device: Device
    key: DeviceKey
    frame: Frame
    run: Run
    definitions: dict[bytes | None, Definition]  # by shape id; whole grains have none
    answer: Sync | None
    reply: Reply


class Contact(NamedTuple):
    """An authentic frame, and the way back to its board."""

    frame: Frame
    key: DeviceKey
    answer: Sync | None
    reply: Reply


class Listener(Protocol):
    """Whoever talks back to the boards. Any thread calls it, even with the reception locked."""

    def hear(self, contact: Contact) -> None: ...
    def has_orders(self, frame: Frame) -> bool: ...


class PlainArrival(NamedTuple):
    device: Device
    grain: bytes
    size: int  # as it came; `grain` is cut to what the quarantine keeps
    mono_ms: int
    confirm: Confirm | None = None


@dataclass(slots=True)
class ForeignArrival:
    device: Device
    source: Source
    message: Message  # cut to what the quarantine keeps
    checksum: int
    values: list[Value] | GrainError
    mono_ms: int
    confirm: Confirm | None
    # What the commit made of it.
    stored: int | None = None
    refusal: GrainError | None = None

    @property
    def size(self) -> int:
        return len(self.values) if isinstance(self.values, list) else 1


AnyArrival = Arrival | PlainArrival | ForeignArrival


class Previewer(Protocol):
    """`preview.Preview`."""

    def join(self, reader: Reply, queued: Iterable[AnyArrival]) -> None: ...
    def leave(self, reader: Reply) -> None: ...
    def offer(self, arrival: AnyArrival) -> None: ...
    def note_commit(
        self, boots: Iterable[Boot], queued: Callable[[bytes], Iterable[AnyArrival]]
    ) -> None: ...


class Batch(NamedTuple):
    """What one commit takes on."""

    arrivals: list[AnyArrival]
    presences: dict[tuple[bytes, bytes], Heard]
    rejections: Counter[str]
    newest_keys: dict[bytes, int]  # devices seen to use a newer key than their oldest
    clock: Clock

    @property
    def devices(self) -> list[bytes]:
        senders = (arrival.device.id for arrival in self.arrivals)
        return sorted({*senders, *(device for device, _ in self.presences), *self.newest_keys})

    def part(self, devices: list[bytes]) -> "Batch":
        return Batch(
            [arrival for arrival in self.arrivals if arrival.device.id in devices],
            {key: presence for key, presence in self.presences.items() if key[0] in devices},
            Counter(),
            {device: number for device, number in self.newest_keys.items() if device in devices},
            self.clock,
        )


def _remember(recent: dict[_K, _V], key: _K, value: _V, limit: int) -> _V:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
    return value


def _cost(arrival: AnyArrival) -> int:
    """In readings of a run. One that comes alone is more work."""
    if isinstance(arrival, Arrival):
        return len(arrival.run.uptimes)
    return 8 if isinstance(arrival, PlainArrival) else 4 * arrival.size


def _weight(arrival: AnyArrival) -> int:
    """What it counts for in its queue: a live frame its readings, and all else a full frame."""
    if isinstance(arrival, Arrival) and arrival.frame.is_live:
        return min(max(len(arrival.run.uptimes), _LEAST_WEIGHT), _FULL_WEIGHT)
    return _FULL_WEIGHT


class Reception:
    def __init__(self, roster: Roster, clock: Clock, read_host: Callable[[], Moment]) -> None:
        self.roster = roster
        self.stirred = threading.Event()  # there may be something to commit
        self.urgent = False
        self.listener: Listener | None = None
        self.preview: Previewer | None = None
        self.prompts_changed = threading.Event()
        self.announcements = Announcements()
        self._clock = clock
        self._read_host = read_host
        self._lock = threading.Lock()
        self._members: Mapping[bytes | str, Enrolled] = {}
        self._asked_ms = 0
        self._queues: dict[bytes, deque[AnyArrival]] = {}
        self._weights: Counter[bytes] = Counter()
        self._prompting = Prompting(self.prompts_changed.set)
        self._completeness: dict[bytes, Completeness] = defaultdict(Completeness)
        self._rates: dict[bytes, tuple[int, int]] = {}  # when its minute began, and the count
        self._shapes: dict[bytes, dict[bytes, Definition]] = defaultdict(dict)
        self._presences: dict[bytes, dict[bytes, Presence]] = defaultdict(dict)
        self._turns: dict[bytes, Turns] = defaultdict(Turns)
        self._unsaved: dict[tuple[bytes, bytes], Presence] = {}
        self._rejections: Counter[str] = Counter()
        self._logged: dict[str, int] = {}
        self._newest_keys: dict[bytes, int] = {}

    def receive(self, data: bytes, reply: Reply, sender: bytes | None = None) -> None:
        """Take a frame. `sender` is the device, where the link has proof of one."""
        name = None
        try:
            claimed = frames.claimed_device(data)
            with self._lock:
                member = self._member(claimed, self._now().mono_ms)
                if member is None or not member.is_board:
                    raise FrameError("unknown or revoked device")
                device, name = member.device, member.device.name
                for key in member.keys:
                    if frames.is_authentic(data, key.frame):
                        break
                else:
                    raise FrameError("wrong key")
                if sender not in (None, device.id):
                    raise FrameError("frame of another device")
                frame = frames.parse_frame(data)
                if key is not member.keys[-1] and not frame.is_trying_link:
                    self._newest_keys[device.id] = key.number
                presence, answer = self._hear(frame)
                contact = Contact._make((frame, key, answer, reply))
                self._prompting.note(frame, key.ack, reply, presence)
                ack = self._admit(device, contact)
        except FrameError as error:
            self.reject(str(error), name)
            return
        if ack:
            reply(ack)
        if self.listener:
            self.listener.hear(contact)

    def has_orders(self, frame: Frame) -> bool:
        """Whether the ack to this frame should ask the board to stay awake."""
        return self.listener is not None and self.listener.has_orders(frame)

    def receive_plain(self, name: str, grain: bytes, confirm: Confirm | None = None) -> None:
        """`confirm` is called once it is on the disk, or is refused for good.

        The link bounds how many may wait for that, so those are never dropped.
        """
        member = self.roster.get(name)
        if member is None or not member.device.plain:
            self.reject("bare grain from a device not enrolled as plain")
            if confirm:
                confirm()
            return
        with self._lock:
            arrival = PlainArrival(
                member.device, grain[:KEPT_BYTES], len(grain), self._now().mono_ms, confirm
            )
            self.urgent |= confirm is not None  # its sender may wait before it sends the next
            queued = self._enqueue(arrival, math.inf if confirm else MAX_QUEUED_GRAINS)
            self.urgent |= len(self._queues[member.device.id]) > MAX_QUEUED_GRAINS // 20
        if not queued:
            self.reject("bare grain dropped from a full queue", name)

    def receive_foreign(
        self, device_id: bytes, message: Message, confirm: Confirm | None = None
    ) -> ForeignArrival | None:
        """As `receive_plain`. It gives None for a message that is dropped."""
        member = self.roster.get(device_id)
        arrival = None
        if member and (source := source_of(member.device)):
            arrival = self._read_foreign(member.device, source, message, confirm)
        if arrival and arrival.size:
            with self._lock:
                queued = self._enqueue(arrival, math.inf if confirm else MAX_QUEUED_GRAINS)
                is_long = len(self._queues[device_id]) > MAX_QUEUED_GRAINS // 20
                self.urgent |= confirm is not None or is_long
            if queued:
                return arrival
            self.reject("message dropped from a full queue", arrival.device.name)
        if confirm:
            confirm()
        return arrival

    def note_login(self, device: Device, key: DeviceKey) -> None:
        """A device with no frames shows by its password that it has its newer key."""
        member = self.roster.get(device.id)
        if member and not is_board(device) and key.number > member.keys[-1].number:
            with self._lock:
                self._newest_keys[device.id] = key.number

    def reject(self, reason: str, where: str | None = None) -> None:
        """Count something that was dropped. `reason` is from a fixed set."""
        with self._lock:
            self._rejections[reason] += 1
            now = self._now().mono_ms
            if now - self._logged.get(reason, -60_000) >= 60_000:
                self._logged[reason] = now
                _log.warning("dropped: %s%s", reason, f" ({where})" if where else "")

    def clock(self) -> Clock:
        with self._lock:
            return copy(self._now())

    def rejections(self) -> Counter[str]:
        """Those not yet saved."""
        with self._lock:
            return self._rejections.copy()

    def presences(self) -> dict[bytes, Presence]:
        """For each device, the boot that was heard from last."""
        with self._lock:
            return {device: copy(presence) for device, presence in self._latest().items()}

    def twin_heard_ms(self, device: bytes) -> int | None:
        """When a second board last spoke with this one's key, if one has lately."""
        with self._lock:
            heard_ms = self._turns[device].twin_heard_ms((clock := self._now()).mono_ms)
            return None if heard_ms is None else heard_ms + clock.offset_ms

    def accuracies(self) -> dict[bytes, tuple[float | None, float | None]]:
        """`Presence.accuracy`, for the same boots."""
        with self._lock:
            clock = self._now()
            return {device: presence.accuracy(clock) for device, presence in self._latest().items()}

    def prompt(self) -> float:
        """Send the prompts that are due. Returns the milliseconds until the next one is."""
        with self._lock:
            sendings, wait_ms = self._prompting.due(self._now().exact_ms)
        for send in sendings:
            send()
        return wait_ms

    def ask_for_readings(self, device: Device) -> None:
        """Have it send what it holds, if it takes prompts, and commit what comes."""
        with self._lock:
            now_ms, queued = self._now().exact_ms, len(self._queues.get(device.id, ()))
            if not is_board(device):
                self._completeness[device.id].note_queue(now_ms, queued)
            self._completeness[device.id].ask(now_ms)
            send = self._prompting.asking_for_readings(device.id, now_ms)
            self._hasten(bool(queued and not send))
        if send:
            send()

    def complete_until_ms(self, device: bytes) -> float:
        """By the monotonic clock: every reading that it took before then is committed."""
        with self._lock:
            return self._completeness[device].until_ms

    def is_at_rest(self, device: bytes) -> bool:
        """It has flushed all that it held, and that is committed."""
        with self._lock:
            frame = (presence := self._latest().get(device)) and presence.frame
            is_empty = frame and not frames.parse_health(frame.health).get("backlog")
            is_done = is_empty and device not in self._queues
            return bool(is_done and self._completeness[device].has_flushed)

    @contextmanager
    def previewing(self, reader: Reply) -> Iterator[None]:
        """`reader` gets readings before their commit. It is called with the reception locked."""
        assert self.preview
        with self._lock:
            self.preview.join(reader, chain(*self._queues.values()))
        try:
            yield
        finally:
            with self._lock:
                self.preview.leave(reader)

    def queued(self, devices: list[bytes], most: int) -> list[AnyArrival]:
        """Of those that have no more than so many."""
        with self._lock:
            queues = (self._queues.get(device, ()) for device in devices)
            return [arrival for queue in queues if len(queue) <= most for arrival in queue]

    def has_readings(self) -> bool:
        return bool(self._queues)

    def has_work(self) -> bool:
        return bool(self._queues or self._unsaved or self._newest_keys)

    def batch(self) -> Batch:
        """A fair share of each device's queue. It stays queued until `settle`."""
        with self._lock:
            self.urgent = False
            share = _BATCH_READINGS // max(1, len(self._queues))
            arrivals = []
            presences = dict(self._unsaved)
            for device, queue in self._queues.items():
                for boot, presence in self._presences[device].items():
                    presences[device, boot] = presence
                readings = 0
                for arrival in islice(queue, share):
                    arrivals.append(arrival)
                    readings += _cost(arrival)
                    if readings >= share:
                        break
            self._now().last_run_mark()
            return Batch(
                arrivals,
                {key: presence.heard() for key, presence in presences.items()},
                self._rejections.copy(),
                dict(self._newest_keys),
                copy(self._clock),
            )

    def settle(self, batch: Batch, reborn: list[tuple[bytes, bytes]], boots: list[Boot]) -> None:
        """The batch is on the disk. `reborn` are boots whose ids turned out to be used again."""
        with self._lock:
            for device, count in Counter(arrival.device.id for arrival in batch.arrivals).items():
                queue = self._queues[device]
                for _ in range(count):
                    self._weights[device] -= _weight(queue.popleft())
                self._completeness[device].note_settled(count)
                self.urgent |= self._is_crowded(device)
                if not queue:
                    del self._queues[device]
            for key, saved in batch.presences.items():
                if key in self._unsaved and self._unsaved[key].first_sync == saved.first_sync:
                    del self._unsaved[key]
            for device, boot in reborn:
                self._presences[device].pop(boot, None)
            for device in batch.newest_keys:
                self._newest_keys.pop(device, None)
            self._rejections -= batch.rejections
            for one in boots:
                self._completeness[one.device].note_commit(one.id, one.next_seq)
            if self.preview:
                self.preview.note_commit(boots, lambda device: self._queues.get(device, ()))

    def _now(self) -> Clock:
        self._clock.observe(self._read_host())
        return self._clock

    def _member(self, device: bytes, mono_ms: int) -> Enrolled | None:
        """To ask the store costs more than a frame's tag, so a burst of frames asks once a ms."""
        if mono_ms != self._asked_ms or device not in self._members:
            self._asked_ms, self._members = mono_ms, self.roster.members()
        return self._members.get(device)

    def _latest(self) -> dict[bytes, Presence]:
        return {
            device: max(boots.values(), key=lambda presence: presence.seen_mono_ms)
            for device, boots in self._presences.items()
            if boots
        }

    def _hasten(self, is_of_use: bool) -> None:
        if is_of_use:
            self.urgent = True
            self.stirred.set()

    def _is_crowded(self, device: bytes) -> bool:
        return self._weights[device] > _MAX_WEIGHT // 2

    def _is_queued(self, frame: Frame, until: int) -> bool:
        """Does the last run in the queue reach this number?"""
        last = self._queues[frame.device][-1] if frame.device in self._queues else None
        return isinstance(last, Arrival) and last.run.boot == frame.boot and last.run.end >= until

    def _ack(
        self, contact: Contact, *, resend: bool = False, wanted: Sequence[bytes] = ()
    ) -> bytes:
        """One that settles nothing."""
        frame, key, answer, _ = contact
        has_orders = self.has_orders(frame)
        return frames.build_ack(
            frame, key.ack, answer, resend=resend, wanted=wanted, has_orders=has_orders
        )

    def _take_answer(self, contact: Contact) -> bytes | None:
        frame, answer = contact.frame, frames.parse_answer(contact.frame.body)
        presence = self._presences[frame.device][frame.boot]
        if (asked_ms := presence.hear_answer(frame, answer, self._clock)) is None:
            return None
        self.prompts_changed.set()
        completeness = self._completeness[frame.device]
        is_behind = completeness.note_held(frame, answer.taken, asked_ms)
        if completeness.is_asked(self._clock.exact_ms):
            self._hasten(is_behind and self._is_queued(frame, answer.taken))
        # An idle board would else keep the time that it has until its next heartbeat.
        return self._ack(contact) if contact.answer not in (None, frame.sync) else None

    def _admit(self, device: Device, contact: Contact) -> bytes | None:
        frame, key, answer, reply = contact
        if frame.kind == frames.REPLY:
            return None
        if frame.kind == frames.ANSWER:
            return self._take_answer(contact)
        shapes = self._shapes[device.id]
        if frame.kind == frames.SHAPE:
            shape_id, data = frame.body[:8], frame.body[8:]
            if data and sha256(data).digest()[:8] != shape_id:
                raise FrameError("malformed frame")
            if (known := shapes.get(shape_id)) and known.sample:
                _remember(shapes, shape_id, known, _MAX_SHAPES)
            elif data or not known:
                _remember(shapes, shape_id, define(data[:KEPT_BYTES]), _MAX_SHAPES)
            return None
        if not frame.body:
            self.urgent |= frame.urgent and device.id in self._queues
            self.stirred.set()
            self._note_progress(frame, None)
            return self._ack(contact)
        run = frames.parse_run(frame.body)
        definitions: dict[bytes | None, Definition] = {}
        wanted, lost = [], []
        for used in filter(None, run.shape_ids.values()):
            if (known := shapes.get(used)) is None:
                wanted.append(used)
                continue
            definitions[used] = known
            if not known.sample:
                lost.append(used)
        if wanted:
            return self._ack(contact, resend=True, wanted=wanted)
        for used in lost:
            shapes.pop(used, None)  # the board may have it again for the next run
        frame = frame.without_body(frame.health) if len(frame.body) > _SHORT_BODY else frame
        arrival = Arrival._make((device, key, frame, run, definitions, answer, reply))
        follows_hole = False
        if self._weights[device.id] < _MAX_WEIGHT:
            follows_hole = device.id in self._queues and not self._is_queued(frame, run.first)
            self._enqueue(arrival, math.inf)
            self._note_progress(frame, run)
        is_first = frame.is_live and not run.first  # the board sends no more until it is acked
        self._hasten(frame.urgent or is_first or self._is_crowded(device.id))
        # Live readers should not have to wait for the commit to notice that a frame was lost.
        return self._ack(contact, resend=True) if frame.is_live and follows_hole else None

    def _note_progress(self, frame: Frame, run: Run | None) -> None:
        completeness = self._completeness[frame.device]
        completeness.note_readings(frame, run is not None)
        if completeness.is_asked(self._clock.exact_ms):
            presence = self._presences[frame.device][frame.boot]
            if presence.rounds:
                self._hasten(bool(run and completeness.is_awaited(run)))
            else:
                self._hasten(completeness.note_frame(frame, run, presence.earliest_ms))

    def _read_foreign(
        self, device: Device, source: Source, message: Message, confirm: Confirm | None
    ) -> ForeignArrival | None:
        clock = self.clock()
        if self._count(device.id, 0, clock.mono_ms) >= FOREIGN_READINGS_A_MINUTE:
            self.reject("message beyond its device's rate", device.name)
            return None
        values: list[Value] | GrainError
        try:
            values = values_in(message, source, clock.now_ms)
        except GrainError as error:
            values = type(error)(error.code, error.reason)  # without its frames, which hold it all
        kept = message._replace(payload=message.payload[:KEPT_BYTES])
        checksum = zlib.crc32(message.payload)
        arrival = ForeignArrival(device, source, kept, checksum, values, clock.mono_ms, confirm)
        arrival.stored = None if arrival.size else 0
        self._count(device.id, arrival.size or 1, clock.mono_ms)
        return arrival

    def _count(self, device: bytes, more: int, mono_ms: int) -> int:
        with self._lock:
            since_ms, count = self._rates.get(device, (mono_ms, 0))
            if mono_ms - since_ms >= 60_000:
                since_ms, count = mono_ms, 0
            self._rates[device] = since_ms, count + more
            return count + more

    def _hear(self, frame: Frame) -> tuple[Presence, Sync | None]:
        boots = self._presences[frame.device]
        presence = _remember(boots, frame.boot, boots.get(frame.boot) or Presence(), _MAX_BOOTS)
        before, clock = presence.frame, self._clock
        answer = presence.hear(frame, clock)
        if before is None or frame.uptime_ms > before.uptime_ms:
            self._turns[frame.device].note(frame.boot, before is not None, clock.mono_ms)
        if presence.unsaved:
            presence.unsaved = False
            _remember(self._unsaved, (frame.device, frame.boot), presence, 4096)
        return presence, answer

    def _enqueue(self, arrival: AnyArrival, limit: float) -> bool:
        queue = self._queues.setdefault(arrival.device.id, deque())
        room = len(queue) < limit
        if room:
            queue.append(arrival)
            self._weights[arrival.device.id] += _weight(arrival)
            if self.preview:
                self.preview.offer(arrival)
        # The loop looks ten times a second anyway. To wake it would delay live readers, and is of
        # no use where earlier frames are waiting for the same commit.
        is_alone = len(self._queues) == len(queue) == 1
        if not isinstance(arrival, Arrival) or (is_alone and not arrival.frame.is_live):
            self.stirred.set()
        return room
