"""A simulated board: the real firmware, and a record of what it was given."""

from collections.abc import Callable
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

from grainwire.provision.enrol import config_bytes, configuration
from grainwire.store.devices import Device
from grainwire.store.keys import DeviceKey

from . import firmware
from .flash import Flash, PowerCut
from .network import Link

if TYPE_CHECKING:
    from .world import World


class Taken(NamedTuple):
    """A reading that `record` accepted. Its value is its place in the board's list."""

    boot: bytes
    number: int
    true_ms: int


class Stopped(BaseException):
    """It sleeps or resets, and has seen to its next start."""


class Board:
    def __init__(
        self, world: "World", device: Device, key: DeviceKey, settings: dict[str, int]
    ) -> None:
        self.world = world
        self.device = device
        self.random = Random(world.random.random())
        self.flash = Flash()
        self.link = Link(world)
        self.drift = 0.0
        self.tick_mask = (1 << 30) - 1
        self.first_tick = 0
        self.taken: list[Taken] = []
        self.lost_from_ram: set[tuple[bytes, int]] = set()
        self.overflowed: set[tuple[bytes, int]] = set()
        self.woke_by_timer = False
        self.node: Any = None
        self.starter: Any = None
        self._settings = settings
        self._started_ms = 0
        self.install(key)

    def install(self, key: DeviceKey) -> None:
        config = configuration(self.device, key, self._settings)
        self.flash.files["grainlet.json"] = bytearray(config_bytes(config))

    def start(self, woke_by_timer: bool = False) -> None:
        if self.node:
            return
        self.woke_by_timer = woke_by_timer
        self._started_ms = self.world.now_ms
        self._run(self._run_program)

    def _run_program(self) -> None:
        self.node = node = firmware.grainlet.Node("grainlet.json")
        self._sensors = (
            node.sensor("count", "counter", decimals=2, live=self.world.has_live_sensor),
            node.sensor("pair", "counter", channels=("value", "minus")),
            node.sensor("words", "counter"),
        )

    def cut_power(self) -> None:
        if self.node:
            ring = self.node._ring
            self.lost_from_ram.update((ring.boot, ring.first + n) for n in range(ring.count()))
            self.node = None

    def call(self, action: Callable[[Any], Any]) -> Any:
        return self.node and self._run(lambda: action(self.node))

    def _run(self, action: Callable[[], Any]) -> Any:
        """Firmware code. The power may fail in the middle of it."""
        firmware.running = self
        try:
            return action()
        except PowerCut:
            self.world.faults["power cut in a flash write"] += 1
            self.cut_power()
            self.world.after(500, self.start)
        except Stopped:
            self.cut_power()
        return None

    def poll(self) -> None:
        self.call(lambda node: node.poll())

    def record(self, count: int = 1, kind: int = 0) -> None:
        if self.node is None:
            return
        firmware.running = self
        ring = self.node._ring
        for _ in range(count):
            value = len(self.taken)
            number = ring.first + ring.count()
            if self._sensors[kind].record_scaled((value, (value, -value), f"#{value}")[kind]):
                self.taken.append(Taken(ring.boot, number, self.world.true_ms))

    def pending(self) -> int:
        return int(self.call(lambda node: node.pending + node._outbox.backlog()) or 0)

    # What the firmware calls.

    def ticks_ms(self) -> int:
        elapsed = round((self.world.now_ms - self._started_ms) * (1 + self.drift))
        return (self.first_tick + elapsed) & self.tick_mask

    def wait(self, duration_ms: int) -> None:
        self.world.pass_time(max(duration_ms, 20))
        firmware.running = self

    def fall_asleep(self, duration_ms: int) -> None:
        slept = self._started_ms

        def wake() -> None:
            if self._started_ms == slept:  # else something reset it first
                self.start(woke_by_timer=True)

        self.world.after(round(duration_ms / (1 + self.drift)), wake)
        raise Stopped
