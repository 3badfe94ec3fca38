"""What lies between a board and the gateway."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .world import World


LONGEST_DELAY_MS = 90_000


@dataclass
class Weather:
    """The chance of each fault, for each message."""

    loss: float = 0
    repeat: float = 0
    reorder: float = 0
    corruption: float = 0
    replay: float = 0


class Link:
    """A board's link, as its firmware sees it."""

    connect_ms = 6000
    max_pause_ms = 10000
    worked = 0

    def __init__(self, world: "World") -> None:
        self._world = world
        self._inbox: deque[bytes] = deque()
        self.weather = Weather()
        self.partitioned = False  # silently
        self.refusing = False  # with an error
        self.drops_acks = False
        self.congested = False  # frames are seconds late, acks are not
        self.delay_ms = 2  # each way
        self.jitter_ms = 0  # the most that is added to it. The order is kept, as by TCP
        self._arrives_ms: dict[object, int] = {}
        self.frames: list[bytes] = []  # all that was ever sent, each way
        self.acks: list[bytes] = []

    def open(self) -> None:
        self._inbox.clear()

    def close(self) -> None:
        pass

    def ready(self) -> bool:
        return True

    def lost(self) -> None:
        pass

    def trouble(self) -> None:
        return None

    def send(self, frame: bytearray, length: int) -> None:
        self.frames.append(bytes(frame[:length]))
        self._world.after(
            4000 * self.congested, partial(self._carry, self.frames[-1], self.to_gateway)
        )

    def receive(self) -> bytes | None:
        if self.refusing:
            raise OSError("refused")
        return self._inbox.popleft() if self._inbox else None

    def to_gateway(self, frame: bytes) -> None:
        self._world.gateway.receive(frame, self._reply)

    def to_board(self, ack: bytes) -> None:
        self._inbox.append(ack)

    def _reply(self, ack: bytes) -> None:
        self.acks.append(ack)
        if not self.drops_acks:
            self._carry(ack, self.to_board)

    def _carry(self, message: bytes, deliver: Callable[[bytes], None]) -> None:
        world, weather = self._world, self.weather
        random = world.random

        def strikes(fault: str) -> bool:
            struck: bool = random.random() < getattr(weather, fault)
            world.faults[fault] += struck
            return struck

        if self.partitioned or self.refusing or strikes("loss"):
            return
        if strikes("corruption"):
            at = random.randrange(len(message))
            message = message[:at] + random.randbytes(random.randrange(3)) + message[at + 1 :]
        delay_ms = self.delay_ms
        if self.jitter_ms:
            due_ms = world.now_ms + delay_ms + random.randint(0, self.jitter_ms)
            self._arrives_ms[deliver] = max(due_ms, self._arrives_ms.get(deliver, 0))
            delay_ms = self._arrives_ms[deliver] - world.now_ms
        world.after(
            random.randrange(5, 3000) if strikes("reorder") else delay_ms, partial(deliver, message)
        )
        if strikes("repeat"):
            world.after(random.randrange(2, 50), partial(deliver, message))
        if strikes("replay"):
            world.after(random.randrange(5_000, LONGEST_DELAY_MS), partial(deliver, message))
