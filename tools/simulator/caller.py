"""Someone who gives a simulated board orders, and checks what became of them."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from grainwire.downlink import settings
from grainwire.downlink.records import DONE, FAILED, NOT_DELIVERED, UNKNOWN, Outcome, outcome_of
from grainwire.downlink.updates import Delivery
from grainwire.oms.errors import GrainwireError

from .listening_board import CRASHES, GOOD, HANGS, ListeningBoard, parcel

_WHO = "the simulator"


class _Call(NamedTuple):
    deadline_ms: int
    told: "Future[Outcome]"
    order_id: str
    reception: object  # of the gateway that took it


class Caller:
    def __init__(self, board: ListeningBoard) -> None:
        self.board = board
        self.outcomes: Counter[str] = Counter()
        self._world = board.world
        self._gateway = board.world.gateway
        self._name = board.device.name
        self._calls: dict[int, _Call] = {}
        self._numbers = 0
        self._level: int | None = None
        self._updates: dict[str, str] = {}  # how each behaves, by its order
        self._delivery: Delivery | None = None

    def act(self) -> None:
        """Called ten times a second."""
        chance = self._world.random.random()
        for limit, action in (
            (0.06, self._call),
            (0.07, self._set),
            (0.073, self._change_key),
            (0.085, self._update),
        ):
            if chance < limit:
                self._try(action)
                return

    def _try(self, action: Callable[[], Any]) -> Any:
        if self._gateway.reception:
            with suppress(GrainwireError):  # as when the disk is full
                return self._gateway.attempt(action)
        return None

    def _call(self) -> None:
        self._numbers = number = self._numbers + 1
        timeout_ms = self._world.random.choice((250, 500, 1000, 3000, 20_000))
        told = self._gateway.dispatcher.call(
            self._name, "act", {"number": number}, timeout_ms, _WHO
        )
        order_id = self._gateway.folder.boards.open_orders()[-1].id
        deadline_ms = self._world.now_ms + timeout_ms
        self._calls[number] = _Call(deadline_ms, told, order_id, self._gateway.reception)

    def _set(self) -> None:
        self._numbers = level = self._numbers + 1
        if self._gateway.disk.killed_at:  # then nobody knows whether it was stored
            return
        settings.want_settings(self._gateway.folder, self._name, {"level": level}, _WHO)
        self._level = level

    def _change_key(self) -> None:
        folder, device = self._gateway.folder, self.board.device
        newest = folder.keys.of_device(device.id)[0].number
        try:
            settings.want_link(folder, self._name, {}, True, _WHO)
        finally:
            if (key := folder.keys.of_device(device.id)[0]).number > newest:
                self._world.settle_key(device, key)

    def _update(self, behaviour: str | None = None) -> str:
        random = self._world.random
        if self._delivery and (behaviour or random.random() < 0.2):
            self._delivery.is_withdrawn = True
        behaviour = behaviour or random.choice((GOOD, GOOD, CRASHES, HANGS))
        self._numbers += 1
        sent = parcel(self._numbers, behaviour)
        self._delivery = self._gateway.dispatcher.update(self._name, sent, _WHO)
        self._updates[self._delivery.order_id] = behaviour
        return self._delivery.order_id

    def violations(self, was_restored: bool) -> Iterator[str]:
        """Once the faults are over."""
        yield from self._of_a_last_update()
        yield from self._of_calls()
        board, folder = self.board, self._gateway.folder
        has_room = board.flash.capacity > 1 << 20
        if has_room and not was_restored and self._level not in (None, board.level.value):
            yield f"its setting is {board.level.value}, and {self._level} was wanted"
        for order in folder.boards.open_orders():
            if order.device == board.device.id and not was_restored:
                yield f"the order {order.name} never ended"
        for order_id, behaviour in self._updates.items():
            if ending := outcome_of(folder, order_id):
                self.outcomes[f"updates that are {ending.outcome}"] += 1
                if ending.outcome == DONE and behaviour != GOOD:
                    yield f"an update that {behaviour} has passed"
        yield from board.violations

    def _of_a_last_update(self) -> Iterator[str]:
        self.board.flash.capacity, capacity = 1 << 30, self.board.flash.capacity
        order_id = self._update(GOOD)
        for _ in range(300):
            self._world.run(1000)
            if ending := outcome_of(self._gateway.folder, order_id):
                break
        self._world.run(30_000, 500)
        self.board.flash.capacity = capacity
        if not (ending and ending.outcome == DONE and self.board.version == self._numbers):
            yield f"it cannot be updated any more: {ending}"

    def _of_calls(self) -> Iterator[str]:
        times = Counter(number for number, _ in self.board.obeyed)
        for number, moment in self.board.obeyed:
            if number not in self._calls or times[number] > 1:
                yield f"call {number} ran {times[number]} times"
            elif moment > self._calls[number].deadline_ms:
                yield f"call {number} ran after its deadline"
        for number, call in self._calls.items():
            told = call.told.result() if call.told.done() else None
            if told is None and call.reception is self._gateway.reception:
                yield f"the caller of {number} was told nothing"
            if told and told.outcome == DONE and told.result != -number:
                yield f"call {number} got the result of another"
            stored = outcome_of(self._gateway.folder, call.order_id)
            self.outcomes[f"commands that are {(stored or Outcome(UNKNOWN)).outcome}"] += 1
            for ending in filter(None, (told, stored)):
                if {DONE: 1, FAILED: 1, NOT_DELIVERED: 0}.get(ending.outcome) == (
                    not times[number]
                ):
                    yield f"call {number} ran {times[number]} times, and is {ending.outcome}"
