"""A rule of retention so short that a run outlasts it, and the true age of all that it removes."""

from collections import defaultdict

from grainwire.oms.grain import decode_trusted
from grainwire.service import upkeep
from grainwire.store import retention

from .world import World, value_of

MAX_AGE_MS = 15_000
Ages = dict[str, dict[int, int]]  # by board and value


class Expiry:
    def __init__(self, world: World) -> None:
        self.ages: Ages = defaultdict(dict)
        self._world = world
        gateway = world.gateway
        self._segments = gateway.folder.segments
        self._drop = gateway.folder.segments.drop
        gateway.removes = True
        gateway.replace(gateway.folder.segments, "drop", self._note)
        gateway.replace(upkeep, "_RETENTION_INTERVAL_MS", 2_000)
        retention.set_rule(gateway.folder, retention.RetentionRule(max_age_ms=MAX_AGE_MS))

    def _note(self, row_id: int, counts: dict[int, int]) -> None:
        for _, _, shape, stamp, segment in self._segments.load("segments", "s.id = ?", row_id):
            assert stamp
            (board,) = (one for one in self._world.boards if one.device.name == stamp.device)
            for grain in segment.upgraded(shape, stamp):
                value = value_of(decode_trusted(grain))
                age_ms = self._world.true_ms - board.taken[value].true_ms
                self.ages[board.device.name].setdefault(value, age_ms)
        self._drop(row_id, counts)
