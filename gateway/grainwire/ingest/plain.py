"""Bare grains, from devices with no frames. They are told apart by address, and numbered here."""

from hashlib import sha256

from ..oms.errors import GrainError
from ..store.devices import Boot, Device
from .clock import Clock
from .dating import LAST_MS, Dated, in_order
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
        verdict = verify_bare(grain, size)
        boot = hosts_boot(ledger, device, host, arrived_ms := mono_ms + clock.offset_ms)
        dated = date_bare(verdict, arrived_ms, clock.sure)
        if not (dated or clock.doubt):
            dated = in_order(Dated([arrived_ms], "estimated"), None)
        if dated:
            boot.last_ms, boot.clock = dated.times[0], dated.clock
        ledger.enter(device, boot, boot.next_seq, [verdict], [mono_ms], dated)
        boot.next_seq += 1


def hosts_boot(ledger: Ledger, device: Device, host: bytes, seen_ms: int) -> Boot:
    """The host's boot stands in for the device's, and the host's uptime for its uptime."""
    boot = ledger.lives(device.id, host)[-1]
    boot.host_boot, boot.host_offset_ms, boot.seen_ms = host, 0, seen_ms
    return boot


def verify_bare(grain: bytes, size: int = 0) -> Accepted | Refused:
    """`size` is what came, if `grain` is only its start."""
    text = grain.decode("utf-8-sig", "ignore" if size > len(grain) else "surrogateescape")
    if text.strip() and "".join(text.split()).isprintable():
        form = "JSON" if text.lstrip()[0] in "{[" else "text"
        error = GrainError("ERR_VERSION", f"this is {form}, and not a grain", "not a grain")
        return Refused(0, error, grain)
    if size > len(grain):
        reason = f"too large: {size} bytes, over the lightweight limit of 512"
        return Refused(0, GrainError("ERR_CORRUPT", reason, "too large"), grain)
    return verify_whole(0, grain)


def date_bare(verdict: Accepted | Refused, arrived_ms: int, is_sure: bool) -> Dated | None:
    """By the event's time (OMS §6.1), or else by when the grain was made."""
    if isinstance(verdict, Refused):
        return None
    event_ms = verdict.shape.payload.get("tms", 0)
    claims = (date_claimed(time, arrived_ms, is_sure) for time in (event_ms, *verdict.created))
    return next(filter(None, claims), None)


def date_claimed(claimed_ms: int, arrived_ms: int, is_sure: bool) -> Dated | None:
    """None for a time that cannot be true. `is_sure` is said of the gateway's clock."""
    if not _PLAUSIBLE_FROM_MS <= claimed_ms <= (arrived_ms + _AHEAD_MS if is_sure else LAST_MS):
        return None
    agrees = is_sure and abs(claimed_ms - arrived_ms) <= _AGREEMENT_MS
    return Dated([claimed_ms], "synced" if agrees else "estimated")
