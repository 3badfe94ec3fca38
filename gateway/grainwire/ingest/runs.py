"""A board's run, entered exactly once: what is new, what came before, and what never will."""

from ..store.devices import Boot
from . import dating
from .clock import Clock
from .frames import Frame, Run, about_as_healthy, parse_sync
from .ledger import Ledger
from .presence import Heard
from .reception import Arrival
from .verification import Accepted, Refused, verify

_NOTES_MS = 60_000
_WAVER_MS = 20  # a sync that has moved no further can wait for the minute's note


def note_presence(boot: Boot, presence: Heard, clock: Clock, host_boot: bytes) -> None:
    frame = presence.frame
    if frame is None or (boot.uptime_ms is not None and frame.uptime_ms < boot.uptime_ms):
        return
    if presence.first_sync and not boot.first_sync:
        boot.first_sync = presence.first_sync.to_bytes()
    if frame.uptime_ms == boot.uptime_ms and about_as_healthy(boot.health or b"", frame.health):
        return
    seen_ms = presence.seen_mono_ms + clock.offset_ms
    same_minute = boot.seen_ms is not None and boot.seen_ms // _NOTES_MS == seen_ms // _NOTES_MS
    boot.uptime_ms, boot.seen_ms = frame.uptime_ms, seen_ms
    if same_minute and boot.host_boot == host_boot and _nothing_new(boot, frame):
        return
    boot.health = frame.health
    if frame.sync:
        boot.last_sync = frame.sync.to_bytes()
    boot.host_boot, boot.host_offset_ms = host_boot, presence.host_offset_ms


def _nothing_new(boot: Boot, frame: Frame) -> bool:
    """Writing what wavers from frame to frame would add half to the wear on the disk."""
    known = parse_sync(boot.last_sync)
    same_time = bool(
        known
        and frame.sync
        and known.sure == frame.sync.sure
        and abs(known.offset_ms - frame.sync.offset_ms) <= _WAVER_MS
    )
    return same_time and about_as_healthy(boot.health or b"", frame.health)


def enter_run(ledger: Ledger, arrival: Arrival) -> bool:
    """False if the run came too early: something before it is missing, and must be resent."""
    device, run = arrival.device, arrival.run
    lives = ledger.lives(device.id, run.boot)
    is_all_new = len(lives) == 1 and run.first >= lives[0].next_seq
    boot = lives[0] if is_all_new else _life_of(ledger, arrival)
    if boot.rank is None:
        boot.rank = ledger.folder.boots.next_rank()
    if run.oldest > boot.next_seq:
        ledger.folder.boots.add_gap(boot, run.oldest)
    if run.first > boot.next_seq:
        return False
    known = boot.next_seq - run.first
    if known >= len(run.uptimes):
        return True
    if arrival.frame.boot != run.boot and arrival.frame.sync and boot.not_after_ms is None:
        boot.not_after_ms = arrival.frame.sync.offset_ms  # when the sender's own boot began
    dated = date_run(boot, arrival, run.uptimes[known:])
    if dated:
        boot.last_ms, boot.clock = dated.times[-1], dated.clock
    if known or not (dated and ledger.enter_numbers(boot, arrival, dated)):
        dated = dated and dated._replace(times=[0] * known + dated.times)
        verdicts = from_place(known, verdicts_of(arrival))
        ledger.enter(device, boot, run.first, verdicts, run.uptimes, dated)
    boot.next_seq = run.end
    return True


def verdicts_of(arrival: Arrival) -> list[Accepted | Refused]:
    run = arrival.run
    created = dating.board_times(run.uptimes, run.sync)
    return [
        verdict
        for entry in run.entries
        for verdict in verify(entry, arrival.definitions.get(entry.shape_id), created)
    ]


def date_run(boot: Boot, arrival: Arrival, uptimes: list[int]) -> dating.Dated | None:
    run, frame = arrival.run, arrival.frame
    latest = (frame.sync if frame.boot == run.boot else None) or parse_sync(boot.last_sync)
    if run.sync:
        return dating.in_order(dating.date_synced(uptimes, run.sync, latest), boot.last_ms)
    first = parse_sync(boot.first_sync)
    anchor = first if first and (not latest or dating.only_drifted(first, latest)) else latest
    return anchor and dating.in_order(dating.date_unsynced(uptimes, anchor), boot.last_ms)


def _life_of(ledger: Ledger, arrival: Arrival) -> Boot:
    """The boot that a run belongs to. A "duplicate" with other bytes is from a new one."""
    run, verdicts = arrival.run, verdicts_of(arrival)
    lives = ledger.lives(arrival.device.id, run.boot)
    newest: bool | None = None
    for boot in reversed(lives):
        same = _same_as_stored(ledger, boot, run, verdicts)
        if same:
            return boot
        if boot is lives[-1]:
            newest = same
    return lives[-1] if newest is None else ledger.begin_life(arrival.device.id, run.boot)


def _same_as_stored(
    ledger: Ledger, boot: Boot, run: Run, verdicts: list[Accepted | Refused]
) -> bool | None:
    """None where the run and the boot's stored readings have no number in common."""
    if run.first >= boot.next_seq:
        return None
    ledger.write()
    stored = ledger.folder.segments.originals(boot, run.first, run.end)
    agreements = [
        stored[run.first + place] == grain
        for verdict in verdicts
        if isinstance(verdict, Accepted)
        for place, grain in zip(
            verdict.places, verdict.shape.grains(verdict.created, verdict.columns), strict=True
        )
        if run.first + place in stored
    ]
    return all(agreements) if agreements else None


def from_place(start: int, verdicts: list[Accepted | Refused]) -> list[Accepted | Refused]:
    if not start:
        return verdicts
    rest: list[Accepted | Refused] = []
    for verdict in verdicts:
        if isinstance(verdict, Refused):
            rest += [verdict] if verdict.place >= start else []
        elif (skip := sum(place < start for place in verdict.places)) < len(verdict.places):
            columns = [column[skip:] for column in verdict.columns]
            rest.append(
                Accepted(verdict.shape, verdict.places[skip:], verdict.created[skip:], columns)
            )
    return rest
