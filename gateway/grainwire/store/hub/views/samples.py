"""The readings that are whole grains on the hub: mostly those of the hosts' own sensors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from ....oms.grain import read_trusted
from ...series.reader import HOUR_MS, Bucket, Run
from ...series.sensor import Placing, Reading, Sensor, Stay, grain_placing, reading_of
from ..grain_rows import indexable
from ..migration import HUB
from .names import AT, DeviceNames, bare, gateway_names
from .spread import pushed_down, streamed

if TYPE_CHECKING:
    from ..folder import HubFolder

COUNTED = "series IS NOT NULL AND ended_ms IS NULL AND is_source = 0 AND NOT doubled"

# One step along the index for each series, however many grains it has.
_SERIES = f"""
    WITH RECURSIVE found AS (
        SELECT ''::bytea AS series, 0::bigint AS first_ms
        UNION ALL SELECT next.* FROM found, LATERAL (
            SELECT series, time_ms FROM grains WHERE gateway = $1 AND {COUNTED}
            AND series > found.series ORDER BY series, time_ms LIMIT 1
        ) next
    )
    SELECT series, first_ms, (
        SELECT time_ms FROM grains WHERE gateway = $1 AND {COUNTED} AND series = found.series
        ORDER BY time_ms DESC LIMIT 1
    ) FROM found WHERE series <> ''
"""
_AMONG = (
    f"FROM grains WHERE {COUNTED} AND gateway = ANY ($1::int[]) AND series = ANY ($2::bytea[])"
    " AND address <> ALL ($3::bytea[]) AND time_ms >= $4::bigint AND time_ms < $5::bigint"
)
# Two gateways may hold one grain.
_NUMBERS = (
    f"SELECT time_ms, min(numbers[$6::int]) AS value {_AMONG}"
    " AND numbers[$6::int] IS NOT NULL GROUP BY time_ms, address"
)


class Held(NamedTuple):
    """A series in one share."""

    gateway: int
    series: bytes
    stay: Stay


class Samples:
    """Inside a snapshot."""

    def __init__(self, hub: "HubFolder") -> None:
        self._hub = hub
        self._database = hub.database
        self._shares: dict[int, tuple[int, list[Held]]] = {}  # with the change that it was read at

    def held(self, names: DeviceNames, device: str | None, observer_id: str | None) -> list[Held]:
        """All that may be of this device and sensor, under the names that the fleet knows."""
        database = self._database
        if name := bare(device or ""):
            where, label = "label = $1", f"device {indexable(name)}"
        elif observer_id is not None:
            where, label = "label = $1", f"observer_id {indexable(observer_id)}"
        else:
            where, label = "starts_with(label, $1)", "observer_id "
        sql = f"SELECT DISTINCT gateway FROM labels WHERE {where}"
        if not (gateways := [gateway for (gateway,) in database.all(sql, (label,))]):
            return []
        sql = "SELECT gateway, changes FROM progress WHERE gateway = ANY ($1::int[]) ORDER BY 1"
        found = [
            one
            for gateway, changes in database.all(sql, (gateways,))
            for one in self._in_share(gateway, changes)
            if observer_id in (None, one.stay.sensor.observer_id)
        ]
        return list(self._named(found, names))

    def of(self, sensor: Sensor, names: DeviceNames) -> list[Held]:
        found = self.held(names, sensor.device, sensor.observer_id)
        return [one for one in found if one.stay.sensor.key == sensor.key]

    def readings(self, held: list[Held], since: int, until: int, newest: bool) -> Iterator[Reading]:
        if not held:
            return
        order = "time_ms DESC, id DESC" if newest else "time_ms, id"
        sql = f"SELECT time_ms, blob {_AMONG} ORDER BY {order}"
        among = self._among(held)
        rows = streamed(self._database, among[0], self._database.each(sql, (*among, since, until)))
        for _, same_time in groupby(rows, itemgetter(0)):
            for _, blob in dict.fromkeys(same_time):
                if reading := reading_of(read_trusted(blob)):
                    yield renamed(reading, held[0].stay.sensor.device)

    def runs(self, held: list[Held], channel: str, since: int, until: int) -> Iterator[Run]:
        for values in self._columns(held, channel, since, until):
            rows = self._database.all(f"{_NUMBERS} ORDER BY time_ms, min(id)", values)
            yield [time for time, _ in rows], [value for _, value in rows]

    def summaries(self, held: list[Held], channel: str, since: int, until: int) -> Iterator[Bucket]:
        sql = (
            "SELECT min(time_ms), max(time_ms), count(*), min(value), max(value), sum(value)"
            f" FROM ({_NUMBERS}) numbers GROUP BY time_ms / {HOUR_MS}"
        )
        for values in self._columns(held, channel, since, until):
            yield from map(Bucket._make, self._database.all(sql, values))

    def _columns(self, held: list[Held], channel: str, *span: int) -> Iterator[tuple[Any, ...]]:
        by_place = defaultdict(list)
        for one in held:
            if channel in one.stay.sensor.channels:
                by_place[one.stay.sensor.channels.index(channel) + 1].append(one)
        return ((*self._among(group), *span, place) for place, group in by_place.items())

    def _among(self, held: list[Held]) -> tuple[list[int], list[bytes], list[bytes]]:
        """Shares, series, and the grains that another of the shares, or the hub, has ended."""
        gateways, series = {one.gateway for one in held}, list({one.series for one in held})
        rows = self._database.all(
            "SELECT gateway, address FROM grains WHERE gateway = ANY ($1::int[])"
            " AND series = ANY ($2::bytea[]) AND ended_ms IS NOT NULL",
            (list(gateways | {HUB} if len(gateways) > 1 else {HUB} - gateways), series),
        )
        return list(gateways), series, list(ended(self._hub, (address for _, address in rows)))

    def _in_share(self, gateway: int, changes: int) -> list[Held]:
        read_at, known = self._shares.get(gateway, (None, []))
        if read_at != changes:
            with pushed_down(self._database, [gateway]):
                rows = self._database.all(_SERIES, (gateway,))
            described = {one.series: one.stay[:5] for one in known}
            known = [
                Held(gateway, series, Stay._make([*about, first_ms, last_ms]))
                for series, first_ms, last_ms in rows
                if (about := described.get(series) or self._describe(gateway, series, first_ms))
            ]
            known.sort(key=lambda one: one.stay.first_ms)
            self._shares[gateway] = changes, known
        return known

    def _describe(self, *first: object) -> tuple[Any, ...] | None:
        sql = "SELECT blob FROM grains WHERE gateway = $1 AND series = $2 AND time_ms = $3 LIMIT 1"
        grain = read_trusted(self._database.one(sql, first))
        placing: Placing = grain_placing(grain)
        return (reading.sensor, *placing) if (reading := reading_of(grain)) else None

    def _named(self, found: list[Held], names: DeviceNames) -> Iterator[Held]:
        """A host's sensor that several gateways have is of the device `@north`."""
        hosts = defaultdict(set)
        for gateway, _, stay in found:
            hosts[stay.sensor.key].add(gateway)
        gateways = gateway_names(self._database) if len(found) > 1 else {}
        for gateway, series, stay in found:
            if stay.sensor.device:
                device: str | None = names.at(gateway, stay.sensor.device)
            else:
                device = AT + gateways[gateway] if len(hosts[stay.sensor.key]) > 1 else None
            yield Held(gateway, series, stay._replace(sensor=stay.sensor._replace(device=device)))


def renamed(reading: Reading, device: str | None) -> Reading:
    return reading._replace(sensor=reading.sensor._replace(device=device))


def ended(hub: "HubFolder", addresses: Iterable[bytes]) -> set[bytes]:
    """Of grains that some gateway has ended, those whose policies let it."""
    rows = {digest: hub.grains.find(digest.hex()) for digest in set(addresses)}
    return {digest for digest, row in rows.items() if row and row.state.system_valid_to}
