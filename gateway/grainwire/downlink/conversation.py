"""Orders to one board: one at a time, each sent again until it is answered."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from ..ingest.frames import Frame, build_ack
from ..ingest.reception import Contact
from ..store.database import StoreError
from .jobs import Answer, Job, Pause, Request, Steps
from .messages import NO_TURN, PART_SIZE, Envelope, Kind, Reply, Status, seal

_SHORTEST_WAIT_MS, _LONGEST_WAIT_MS = 250, 1000  # before the first repeat; then it doubles
_MAX_SENDINGS = 6  # between two frames, or they would fill the buffer of a board that seldom polls
_MAX_ANSWER = 65_536
_ACK_EVERY_MS = 500  # or a board that sends only replies would take its link for dead
_AFTER_TROUBLE_MS = 5000
_MAX_NUMBER = 2**32 - 1

_log = logging.getLogger(__name__)


@dataclass
class _Running:
    job: Job
    steps: Steps[None] | None = None
    request: Request | None = None
    not_before_ms: int = 0


@dataclass
class _Flight:
    """A request on its way. Its parts and the pages of its answer follow each other directly."""

    running: _Running
    request: Request
    order: Envelope
    first_ms: int | None = None
    last_ms: int = 0
    sendings: int = 0
    pages: list[bytes] = field(default_factory=list)


class Conversation:
    def __init__(self, random_bytes: Callable[[int], bytes]) -> None:
        self.resting_until_ms = 0  # after a job has failed on this side, as on a full disk
        self._random_bytes = random_bytes
        self._running: list[_Running] = []
        self._flight: _Flight | None = None
        self._turn = NO_TURN
        self._number = 0
        self._wait_ms = _SHORTEST_WAIT_MS
        self._unacked: Contact | None = None
        self._acked_ms = 0

    @property
    def jobs(self) -> list[Job]:
        return [running.job for running in self._running]

    def add(self, job: Job) -> None:
        self._running = sorted([*self._running, _Running(job)], key=lambda one: one.job.rank)

    def hear(self, contact: Contact, reply: Reply | None, now_ms: int) -> None:
        flight = self._flight
        if reply:
            self._unacked = contact
        if flight and reply and reply.ticket == flight.order.ticket:
            round_trip_ms = now_ms - (flight.first_ms or now_ms)
            self._wait_ms = min(max(2 * round_trip_ms, _SHORTEST_WAIT_MS), _LONGEST_WAIT_MS)
            self._take(flight, reply, contact.frame, now_ms)
        elif flight:
            flight.sendings = min(flight.sendings, 1)

    def advance(self, contact: Contact | None, now_ms: int) -> None:
        """`contact` is the latest, if the board has been heard and takes orders."""
        for running in list(self._running):
            if not running.job.is_wanted(now_ms):
                self._drop(running)
        for running in list(self._running):
            if self._flight is None and now_ms >= running.not_before_ms:
                if running.request is None:
                    self._resume(running, None, now_ms)
                if request := running.request:
                    self._flight = _Flight(running, request, self._part(request, 0))
        if contact and self._flight:
            self._send(self._flight, contact, now_ms)

    def acknowledge(self, has_orders: bool, now_ms: int) -> None:
        """The ack to the last reply tells the board that it may sleep."""
        if self._unacked and (not has_orders or now_ms - self._acked_ms >= _ACK_EVERY_MS):
            frame, key, answer, send = self._unacked
            self._unacked = self._unacked if has_orders else None
            self._acked_ms = now_ms
            send(build_ack(frame, key.ack, answer, has_orders=has_orders))

    def _part(self, request: Request, part: int) -> Envelope:
        if request.kind is None:
            return Envelope(self._random_bytes(8), NO_TURN, 0, Kind.PART, 0, b"")
        start, end = part * PART_SIZE, (part + 1) * PART_SIZE
        kind = request.kind if end >= len(request.data) else Kind.PART
        return self._next_order(kind, part, request.data[start:end])

    def _next_order(self, kind: Kind, part: int = 0, data: bytes = b"") -> Envelope:
        self._number = min(self._number + 1, _MAX_NUMBER)
        return Envelope(self._random_bytes(8), self._turn, self._number, kind, part, data)

    def _send(self, flight: _Flight, contact: Contact, now_ms: int) -> None:
        if flight.sendings >= _MAX_SENDINGS:
            return
        if flight.sendings and now_ms - flight.last_ms < self._wait_ms << flight.sendings - 1:
            return
        flight.first_ms = flight.first_ms or now_ms
        flight.last_ms = now_ms
        flight.sendings += 1
        flight.request.is_sent |= flight.order.kind != Kind.PART
        contact.reply(seal(flight.order, contact.key))

    def _take(self, flight: _Flight, reply: Reply, frame: Frame, now_ms: int) -> None:
        running, request, order = flight.running, flight.request, flight.order
        self._flight = None
        if reply.status == Status.OUT_OF_TURN:
            has_restarted = reply.turn != self._turn
            self._number = reply.number if has_restarted else max(self._number, reply.number)
            self._turn = reply.turn
            for other in self._running:
                if request.kind is not None if other is running else has_restarted:
                    other.steps = other.request = None
            if request.kind is not None:
                return
        pages = [*flight.pages, reply.data]
        if order.kind == Kind.PART and reply.status == Status.DONE:
            self._flight = _Flight(running, request, self._part(request, order.part + 1))
        elif reply.goes_on and reply.data and sum(map(len, pages)) < _MAX_ANSWER:
            self._flight = _Flight(running, request, self._next_order(Kind.MORE), pages=pages)
        else:
            self._resume(running, Answer(reply.status, b"".join(pages), frame, now_ms), now_ms)

    def _resume(self, running: _Running, answer: Answer | None, now_ms: int) -> None:
        running.steps = running.steps or running.job.steps()
        try:
            step = running.steps.send(answer) if answer else next(running.steps)
        except StopIteration:
            self._drop(running)
        except Exception as error:  # one board's trouble must not silence the others
            is_foreseen = isinstance(error, StoreError | OSError)
            _log.warning("an order has to wait: %s", error, exc_info=not is_foreseen)
            self.resting_until_ms = now_ms + _AFTER_TROUBLE_MS
            running.steps = running.request = None
            running.not_before_ms = self.resting_until_ms
        else:
            running.request = None if isinstance(step, Pause) else step
            running.not_before_ms = now_ms + (step.duration_ms if isinstance(step, Pause) else 0)

    def _drop(self, running: _Running) -> None:
        self._running = [other for other in self._running if other is not running]
        running.request = None
        if self._flight and self._flight.running is running:
            self._flight = None
