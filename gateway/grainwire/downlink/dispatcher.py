"""Decides what each board is asked, and when. It has no thread and no clock of its own."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from ..ingest.frames import REPLY, Frame, FrameError, declared_state
from ..ingest.reception import Contact, Reception
from ..oms.errors import GrainwireError
from ..store.database import DamagedError, StoreError
from ..store.devices import Device
from ..store.limits import Limits
from ..store.sqlite.folder import DataFolder
from . import records
from .commands import Command, call_request
from .conversation import Conversation
from .declarations import NOTHING, check_names, fitted_arguments, listening_device
from .description import Description
from .jobs import Job, as_request
from .limits import Limiting, due
from .logs import LogRound
from .messages import Kind, open_reply
from .records import Endings, Outcome, end_order, open_order
from .settings import Changes
from .updates import Delivery, Parcel, Survey

_LOOK_EVERY_MS = 100  # for settings that another process has stored
_LOG_EVERY_MS = 1000
_LOG_BURST = 10  # rounds
_MAX_COMMANDS = 32  # that wait for one board
_MAX_UPTIME_MS = 2**41

_log = logging.getLogger(__name__)


class Dispatcher:
    """`hear` and `has_orders` are for any thread. All else is for the one that calls `tick`."""

    def __init__(
        self,
        folder: DataFolder,
        reception: Reception,
        now_ms: Callable[[], int],
        random_bytes: Callable[[int], bytes] = os.urandom,
    ) -> None:
        self.stirred = threading.Event()
        self._folder = folder
        self._reception = reception
        self._now_ms = now_ms
        self._random_bytes = random_bytes
        self._inbox: deque[Contact] = deque(maxlen=4096)
        self._latest: dict[bytes, Contact] = {}
        self._conversations: dict[bytes, Conversation] = {}
        self._active: set[bytes] = set()
        self._states: dict[bytes, int] = {}
        self._log_paid_ms: dict[bytes, int] = {}
        self._looked_ms: int | None = None
        self._endings = Endings(folder)
        self._limits = Limits(folder)
        self._unguarded: set[tuple[bytes, int]] = set()  # boards that take no limits, with states
        self._limited: dict[bytes, tuple[int, int]] = {}  # the state and the edition last compared
        with suppress(DamagedError):  # which must not keep the gateway from taking readings
            self._states = folder.boards.states()
            for order in folder.boards.open_orders():
                if order.kind in (records.COMMAND, records.UPDATE):
                    ending = Outcome(records.UNKNOWN, reason="the gateway stopped meanwhile")
                    self._endings.add(order.id, ending)
        self._look_for_orders(now_ms())
        reception.listener = self

    def hear(self, contact: Contact) -> None:
        frame = contact.frame
        self._latest[frame.device] = contact
        if frame.kind == REPLY or frame.has_log or self.has_orders(frame):
            self._inbox.append(contact)
            self.stirred.set()

    def has_orders(self, frame: Frame) -> bool:
        state = declared_state(frame.health)
        conversation = self._conversations.get(frame.device)
        if state is None or (conversation and self._now_ms() < conversation.resting_until_ms):
            return False
        is_busy = conversation is not None and bool(conversation.jobs)
        return is_busy or state != self._states.get(frame.device, 0) or self._is_log_due(frame)

    def tick(self) -> None:
        while self._inbox:
            self._take(self._inbox.popleft())
        now_ms = self._now_ms()
        self._look_for_orders(now_ms)
        for device in sorted(self._active):
            try:
                self._attend(device, now_ms)
            except StoreError as error:
                _log.debug("an order has to wait: %s", error)

    def call(
        self, name: str, command: str, arguments: Mapping[str, Any], timeout_ms: int, asked_by: str
    ) -> "Future[Outcome]":
        deadline_ms = self._now_ms() + timeout_ms
        device = self._listening(name)
        check_names(command, *arguments)
        given = dict(arguments)
        if description := self._current_description(device):
            given = fitted_arguments(device, description, command, given)
        call_request(_MAX_UPTIME_MS, command, given)
        conversation = self._conversation(device.id)
        if sum(isinstance(job, Command) for job in conversation.jobs) >= _MAX_COMMANDS:
            raise GrainwireError(f"{_MAX_COMMANDS} commands are already waiting for {name}")
        order = open_order(self._folder, device, records.COMMAND, command, given, asked_by)
        told: Future[Outcome] = Future()
        conversation.add(Command(self._endings, order.id, command, given, deadline_ms, told))
        return told

    def survey(self, name: str, timeout_ms: int) -> "Future[Any]":
        told: Future[Any] = Future()
        self._conversation(self._listening(name).id).add(Survey(self._now_ms() + timeout_ms, told))
        return told

    def update(
        self, name: str, parcel: Parcel, asked_by: str, order_id: str | None = None
    ) -> Delivery:
        """With `order_id`, it goes on with an update that an earlier gateway began."""
        device = self._listening(name)
        conversation = self._conversation(device.id)
        if any(isinstance(job, Delivery) and not job.is_withdrawn for job in conversation.jobs):
            raise GrainwireError(f"another update is on its way to {name}")
        as_request(Kind.BEGIN, parcel.plan("0" * 16))
        if order_id is None:
            given = {"files": parcel.paths(), "digest": parcel.digest()}
            order_id = open_order(
                self._folder, device, records.UPDATE, "update", given, asked_by
            ).id
        delivery = Delivery(self._folder, self._endings, order_id, parcel)
        conversation.add(delivery)
        return delivery

    def deliveries(self) -> list[Delivery]:
        conversations = list(self._conversations.values())
        return [job for one in conversations for job in one.jobs if isinstance(job, Delivery)]

    def _listening(self, name: str) -> Device:
        contact = self._latest.get(self._folder.devices.named(name).id)
        return listening_device(self._folder, name, contact.frame.health if contact else None)

    def _current_description(self, device: Device) -> dict[str, Any] | None:
        """None where only the board can judge a call: it has news, or has never been heard."""
        contact = self._latest.get(device.id)
        if contact and declared_state(contact.frame.health) != self._states.get(device.id, 0):
            return None
        return self._folder.boards.description(device.id) or (NOTHING if contact else None)

    def _conversation(self, device: bytes) -> Conversation:
        self._active.add(device)
        if device not in self._conversations:
            self._conversations[device] = Conversation(self._random_bytes)
        return self._conversations[device]

    def _take(self, contact: Contact) -> None:
        frame = contact.frame
        try:
            reply = open_reply(frame.body, contact.key) if frame.kind == REPLY else None
        except FrameError as error:
            self._reception.reject(str(error))
        else:
            self._conversation(frame.device).hear(contact, reply, self._now_ms())

    def _look_for_orders(self, now_ms: int) -> None:
        if self._looked_ms is not None and now_ms - self._looked_ms < _LOOK_EVERY_MS:
            return
        self._looked_ms = now_ms
        self._endings.store()
        try:
            for order in self._folder.boards.open_orders():
                if order.kind not in (records.SETTINGS, records.LINK):
                    continue
                if self._folder.devices.is_active(order.device):
                    self._see_to(order.device, Changes(self._folder, order.device))
                else:
                    ending = Outcome(records.NOT_DELIVERED, reason="the device was revoked")
                    end_order(self._folder, order.id, ending)
            if boards := {one for one in self._states.items() if one[1]} - self._unguarded:
                with self._folder.database.snapshot():
                    self._look_at_limits(sorted(boards))
        except StoreError as error:  # the commit reports such trouble
            _log.debug("an order has to wait: %s", error)

    def _look_at_limits(self, boards: list[tuple[bytes, int]]) -> None:
        """Of each board whose description has changed, or of all if the rules may have."""
        folder, limits = self._folder, self._limits
        limits.refresh()
        for device_id, state in boards:
            if self._limited.get(device_id) == (state, limits.edition):
                continue
            description = folder.boards.description(device_id) or NOTHING
            if "guarded" not in description:
                self._unguarded = {one for one in self._unguarded if one[0] != device_id}
                self._unguarded.add((device_id, state))
                continue
            device, job = folder.devices.with_id(device_id), None
            if device and device.revoked_ms is None:
                is_sure = self._reception.clock().sure
                if due(folder, limits, device, description, is_sure) is not None:
                    job = Limiting(folder, limits, device, is_sure)
            if job is None or self._see_to(device_id, job):
                self._limited[device_id] = (state, limits.edition)

    def _see_to(self, device: bytes, job: Job) -> bool:
        """Unless one of its kind is under way."""
        conversation = self._conversation(device)
        is_new = all(type(other) is not type(job) for other in conversation.jobs)
        if is_new:
            conversation.add(job)
        return is_new

    def _is_log_due(self, frame: Frame) -> bool:
        due_ms = self._log_paid_ms.get(frame.device, 0) - _LOG_BURST * _LOG_EVERY_MS
        return frame.has_log and self._now_ms() > due_ms

    def _attend(self, device: bytes, now_ms: int) -> None:
        """A frame may be a replayed one. So it is a reason to ask the board, and never more."""
        conversation = self._conversations[device]
        contact = self._latest.get(device) if self._reception.roster.get(device) else None
        if contact is None or (state := declared_state(contact.frame.health)) is None:
            conversation.advance(None, now_ms)
        else:
            if state != self._states.get(device, 0):
                self._see_to(device, Description(self._folder, device, state, self._states))
            if self._is_log_due(contact.frame) and self._see_to(
                device, LogRound(self._folder, device)
            ):
                paid_ms = max(self._log_paid_ms.get(device, 0), now_ms)
                self._log_paid_ms[device] = paid_ms + _LOG_EVERY_MS
            conversation.advance(contact, now_ms)
            conversation.acknowledge(self.has_orders(contact.frame), now_ms)
        if not (conversation.jobs or (contact and contact.frame.has_log)):
            self._active.discard(device)
