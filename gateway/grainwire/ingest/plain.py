"""Bare grains, from devices with no frames. They are told apart by address, and numbered here."""

from hashlib import sha256

from ..oms.errors import GrainError
from .clock import Clock
from .dating import Dated, in_order
from .ledger import Ledger
from .reception import PlainArrival
from .verification import Accepted, Refused, verify_whole

_PLAUSIBLE_FROM_MS = 1_640_995_200_000  # 2022: boards with no time start at 1970, 2000 or 2021
_AHEAD_MS = 300_000
_AGREEMENT_MS = 5_000


def enter_plain(ledger: Ledger, arrivals: list[PlainArrival], clock: Clock, host: bytes) -> None:
    seen = set()
    for device, grain, size, mono_ms, _ in arrivals:
        digest = sha256(grain).digest()
        if (device.id, digest) in seen or ledger.folder.segments.has(device.id, digest):
            continue
        seen.add((device.id, digest))
        verdict = verify_whole(0, grain)
        if size > len(grain):
            reason = f"too large: {size} bytes, over the lightweight limit of 512"
            verdict = Refused(0, GrainError("ERR_CORRUPT", reason), grain)
        # The host's boot stands in for the device's, and the host's uptime for its uptime.
        boot = ledger.lives(device.id, host)[-1]
        boot.host_boot, boot.host_offset_ms = host, 0
        boot.seen_ms = mono_ms + clock.offset_ms
        claimed = verdict.created[0] if isinstance(verdict, Accepted) else 0
        dated = _date(claimed, boot.seen_ms, clock)
        if dated:
            boot.last_ms, boot.clock = dated.times[0], dated.clock
        ledger.enter(device, boot, boot.next_seq, [verdict], [mono_ms], dated)
        boot.next_seq += 1


def _date(claimed_ms: int, arrived_ms: int, clock: Clock) -> Dated | None:
    if claimed_ms >= _PLAUSIBLE_FROM_MS and (
        not clock.sure or claimed_ms <= arrived_ms + _AHEAD_MS
    ):
        agrees = clock.sure and abs(claimed_ms - arrived_ms) <= _AGREEMENT_MS
        return Dated([claimed_ms], "synced" if agrees else "estimated")
    return None if clock.doubt else in_order(Dated([arrived_ms], "estimated"), None)
