"""Telling devices and robots apart. Where two gateways each have a `boiler`, one is `boiler@north`.

A board that has moved is still one device, at its latest gateway.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from ..devices import COLUMNS, COPIED, Device
from ..filter import Filter
from ..memory.entries import BODY, POSES, TRANSFORM, Entry
from ..names import Names
from ..readings.corrections import ALWAYS
from ..readings.sensor import Sensor, Stay
from .connection import HubDatabase
from .grain_rows import indexable

AT = "@"  # no device or gateway has it in its name
MOVES, FEELS = "moves ", "feels "  # labels, each followed by a frame or a layer
IS_REMOVED = "coalesce((history::json ->> 'removed')::boolean, false)"  # of a row of `devices`
_USUAL_BODY = "base_link"


def bare(name: str) -> str:
    return name.partition(AT)[0]


def without_gateway(wanted: Filter) -> Filter:
    """What a grain itself can be compared with."""
    if wanted.device and AT in wanted.device:
        return replace(wanted, device=bare(wanted.device) or None)
    return wanted


def gateway_names(database: HubDatabase) -> dict[int, str]:
    return dict(database.all("SELECT id, name FROM gateways"))


class DeviceNames:
    """Of the whole fleet, or of the devices that `only` may mean."""

    def __init__(self, database: HubDatabase, only: str | None = None) -> None:
        self._database = database
        found = database.all(
            f"SELECT d.gateway, g.name, d.{', d.'.join(COLUMNS)} FROM devices d"
            " JOIN gateways g ON g.id = d.gateway"
            " WHERE $1::text IS NULL OR d.name = $1 OR history IS NOT NULL"
            " ORDER BY revoked_ms NULLS LAST, enrolled_ms",
            (only and indexable(bare(only)),),
        )
        rows = [(*row[2:4], *row[:2]) for row in found]
        self._names = {
            gateway: Names(Device.of(row[2:]) for row in found if row[0] == gateway)
            for gateway in {row[0] for row in found if row[-1]}
        }
        homes = {device: home for device, _, _, home in rows}
        rivals = defaultdict(set)
        for device, name, *_ in rows:
            if not device.startswith(COPIED):
                rivals[name].add(homes[device])
        self._shared = {name for name, at in rivals.items() if len(at) > 1}
        self._full = {(device, name): f"{name}{AT}{homes[device]}" for device, name, *_ in rows}
        self._held = {
            (name, gateway): self._full[device, name] for device, name, gateway, _ in rows
        }

    def of(self, device: bytes, name: str) -> str:
        return self._full[device, name] if name in self._shared else name

    def borne(self, name: str) -> set[str]:
        """The names that the grains of devices of this name may bear."""
        return {name}.union(*(names.borne_by(name) for names in self._names.values()))

    def at(self, gateway: int, name: str, time_ms: int = ALWAYS - 1) -> str:
        """The device that a gateway's whole grains of that time mean by a name."""
        if gateway in self._names:
            name = self._names[gateway].present(name, time_ms)
        if name not in self._shared:
            return name
        if (name, gateway) not in self._held:
            self._held[name, gateway] = f"{name}{AT}{gateway_names(self._database)[gateway]}"
        return self._held[name, gateway]

    def devices(self, full: str) -> list[bytes]:
        return [device for (device, _), name in self._full.items() if name == full]

    def gateways(self, full: str) -> list[int]:
        """Those whose whole grains mean this device by its bare name."""
        name, _, home = full.partition(AT)
        return [
            number
            for number, gateway in gateway_names(self._database).items()
            if self._held.get((name, number), f"{name}{AT}{gateway}") == f"{name}{AT}{home}"
        ]


def body_of(sensor: Sensor) -> str | None:
    """The frame whose pose it reports."""
    if sensor.observer_type != "pose":
        return None
    return _USUAL_BODY if sensor.subject in ("", sensor.observer_id) else sensor.subject


def note_robot(
    database: HubDatabase, gateway: int, entries: Iterable[Entry], sensors: Iterable[Sensor]
) -> None:
    labels = {MOVES + body for body in map(body_of, sensors) if body}
    for entry in entries:
        if entry.layer and (entry.kind == POSES or entry.label == BODY):
            labels.add((MOVES if entry.kind == POSES else FEELS) + entry.layer)
    sql = "INSERT INTO labels VALUES ($1, $2) ON CONFLICT DO NOTHING"
    database.run_many(sql, [(indexable(label), gateway) for label in sorted(labels)])


class Robots:
    """Where several gateways each move a `base_link`, one is `base_link@north`.

    So are the frames fixed to it, and the layers of body state that several gateways have. This
    has things as they stand when it is made.
    """

    def __init__(self, database: HubDatabase) -> None:
        self._database = database
        rows = database.all(
            "SELECT label FROM labels WHERE starts_with(label, $1) OR starts_with(label, $2)"
            " GROUP BY label HAVING count(*) > 1",
            (MOVES, FEELS),
        )
        self._bodies = {label.removeprefix(MOVES) for (label,) in rows if label.startswith(MOVES)}
        self._layers = {label.removeprefix(FEELS) for (label,) in rows if label.startswith(FEELS)}

    def frame(self, gateway: int, frame: str | None) -> str | None:
        is_own = self._bodies and frame in self._frames[gateway]
        return self.qualified(gateway, frame) if frame and is_own else frame

    def body_layer(self, gateway: int, layer: str | None) -> str | None:
        return self.qualified(gateway, layer) if layer and layer in self._layers else layer

    def qualified(self, gateway: int, name: str) -> str:
        return f"{name}{AT}{self._gateways[gateway]}"

    def holders(self, frame: str) -> list[int]:
        """The gateways for which a frame of this name is their own."""
        return [g for g in self._gateways if frame in self._frames[g]] if self._bodies else []

    def is_shared(self, name: str) -> bool:
        return name in self._layers or bool(self.holders(name))

    def split(self, name: str) -> tuple[str, int | None]:
        """A frame or a layer as a gateway has it, and which gateway if it names one."""
        plain, _, home = name.rpartition(AT)
        if plain and self.is_shared(plain):
            for gateway, known in self._gateways.items():
                if known == home:
                    return plain, gateway
        return name, None

    def entry(self, gateway: int, entry: Entry) -> Entry:
        if not (self._bodies or self._layers):
            return entry
        layer, key = entry.layer, entry.key
        if entry.kind in (POSES, TRANSFORM):
            layer = self.frame(gateway, layer)
        elif entry.label == BODY:
            layer = self.body_layer(gateway, layer)
        if key and entry.kind == TRANSFORM and layer != entry.layer:
            key = self.qualified(gateway, key)
        return entry._replace(frame=self.frame(gateway, entry.frame), layer=layer, key=key)

    def stay(self, gateway: int, stay: Stay) -> Stay:
        if not self._bodies:
            return stay
        sensor = stay.sensor._replace(frame_id=self.frame(gateway, stay.sensor.frame_id))
        if (body := body_of(sensor)) and body in self._bodies:
            sensor = sensor._replace(subject=self.qualified(gateway, body))
        return stay._replace(sensor=sensor, pose_frame=self.frame(gateway, stay.pose_frame))

    @cached_property
    def _gateways(self) -> dict[int, str]:
        return gateway_names(self._database)

    @cached_property
    def _frames(self) -> dict[int, set[str]]:
        """Each gateway's own: the bodies, and all that its transforms join to them."""
        steps = defaultdict(list)
        sql = "SELECT gateway, frame, layer FROM memories WHERE kind = $1"
        for gateway, one, other in self._database.all(sql, (TRANSFORM,)):
            steps[gateway, one].append(other)
            steps[gateway, other].append(one)
        found = {}
        for gateway in self._gateways:
            reached = list(self._bodies)
            for frame in reached:
                reached += [other for other in steps[gateway, frame] if other not in reached]
            found[gateway] = set(reached)
        return found
