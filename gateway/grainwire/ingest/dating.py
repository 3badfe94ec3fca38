"""The true time of readings, from their uptimes and the syncs that their board has confirmed."""

from typing import NamedTuple

from .frames import Sync

UNSYNCED_EPOCH_MS = 946_684_800_000  # a board with no time counts from 2000-01-01
LAST_MS = 2**32 * 1000 - 1  # a grain's header ends in 2106

_AGREEMENT_MS = 100
_COASTING_MS = 600_000  # for how long a sync alone vouches for a board's clock
_MAX_DRIFT = 0.1
_DRIFT_SLACK_MS = 5_000
_MAX_HOLD_MS = 60_000
_VISIBLE_HOLD_MS = 1_000


class Dated(NamedTuple):
    times: list[int]
    clock: str


def board_times(uptimes: list[int], sync: Sync | None) -> list[int]:
    """The `created_at` of the board's own grains."""
    offset = sync.offset_ms if sync else UNSYNCED_EPOCH_MS
    return [uptime + offset for uptime in uptimes]


def only_drifted(earlier: Sync, later: Sync) -> bool:
    """Could a board's clock have drifted from one to the other? If not, some clock has jumped."""
    span = later.uptime_ms - earlier.uptime_ms
    return abs(later.offset_ms - earlier.offset_ms) <= span * _MAX_DRIFT + _DRIFT_SLACK_MS


def without_delay(sync: Sync, late_ms: int, uptime_ms: int) -> Sync:
    """A sync is as late as the frame that it answered, and a board that was not polling cannot
    tell. A quicker frame at `uptime_ms` has shown it `late_ms` late, unless that is only drift."""
    is_drift = late_ms <= (uptime_ms - sync.uptime_ms) * _MAX_DRIFT + _AGREEMENT_MS
    return sync if is_drift else sync._replace(offset_ms=sync.offset_ms - late_ms)


def date_synced(uptimes: list[int], own: Sync, latest: Sync | None) -> Dated:
    """Readings taken by a board that had the time `own`, and may have had a newer one since."""
    if latest is None or latest.uptime_ms <= own.uptime_ms:
        fresh = own.sure and max(uptimes) - own.uptime_ms <= _COASTING_MS
        return Dated(board_times(uptimes, own), "synced" if fresh else "estimated")
    error = latest.offset_ms - own.offset_ms
    if abs(error) <= _AGREEMENT_MS:
        return Dated(board_times(uptimes, own), "synced" if latest.sure else "estimated")
    if not only_drifted(own, latest):
        return Dated(board_times(uptimes, latest), "estimated")
    span = latest.uptime_ms - own.uptime_ms
    times = [
        uptime + own.offset_ms + error * min(max(uptime - own.uptime_ms, 0), span) // span
        for uptime in uptimes
    ]
    return Dated(times, "reconstructed" if own.sure and latest.sure else "estimated")


def date_unsynced(uptimes: list[int], anchor: Sync) -> Dated:
    """Readings taken before the board had any time."""
    return Dated(board_times(uptimes, anchor), "reconstructed" if anchor.sure else "estimated")


def date_unknown(uptimes: list[int], not_before_ms: int, not_after_ms: int) -> Dated:
    """Readings of a boot that never reached a gateway: each gets its earliest possible time."""
    return Dated([min(not_before_ms + uptime, not_after_ms) for uptime in uptimes], "unknown")


def in_order(dated: Dated, last_ms: int | None) -> Dated:
    """Hold times that a correction would send backwards, so that they follow the sequence."""
    times = dated.times
    clock = dated.clock
    floor = times[0] if last_ms is None or last_ms - times[0] > _MAX_HOLD_MS else last_ms
    if times[0] < floor or times != sorted(times):
        held = [floor := max(floor, time) for time in times]
        if max(map(int.__sub__, held, times)) > _VISIBLE_HOLD_MS:
            clock = "estimated"
        times = held
    if times[0] < 0 or times[-1] > LAST_MS:
        return Dated([min(max(time, 0), LAST_MS) for time in times], "unknown")
    return Dated(times, clock)
