"""What must hold after any run."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .board import Board
from .expiry import MAX_AGE_MS, Ages
from .network import LONGEST_DELAY_MS
from .world import World, value_of

_LATENCY_MS = 2_000  # a time is taken only from an ack that came within 1.5 s


@dataclass
class Outcome:
    readings: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    clocks: Counter[str] = field(default_factory=Counter)
    orders: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


def judge(
    world: World, drained: bool, restored_away: dict[str, set[int]], lied: bool, expired: Ages
) -> Outcome:
    outcome = Outcome(faults=+world.faults)
    if not drained:
        outcome.violations.append("delivery never finished")
    world.gateway.folder.segments.compact()
    outcome.violations += world.gateway.folder.faults(lambda _count: None)
    if any(True for _ in world.gateway.folder.quarantine.entries()):
        outcome.violations.append("a valid reading was quarantined")
    for board in world.boards:
        grains = world.stored(board)
        _judge_delivery(
            outcome,
            board,
            grains,
            restored_away.get(board.device.name),
            expired.get(board.device.name, {}),
        )
        if not world.gateway.misled:
            _judge_times(outcome, board, grains, lied)
    return outcome


def _judge_delivery(
    outcome: Outcome,
    board: Board,
    grains: list[dict[str, Any]],
    restored_away: set[int] | None,
    ages: dict[int, int],
) -> None:
    copies = Counter(map(value_of, grains))
    gaps = board.world.gateway.folder.boots.gaps(board.device.id, 1 << 30)
    in_gaps = {(gap.boot, gap.first_seq + n) for gap in gaps for n in range(gap.size)}
    for value, (boot, number, _) in enumerate(board.taken):
        if (
            ages.get(value, MAX_AGE_MS)
            < MAX_AGE_MS - _LATENCY_MS - abs(board.drift) * board.world.now_ms
        ):
            fate = "removed too young"
        elif copies[value]:
            fate = "stored" if copies[value] == 1 else "doubled"
        elif value in ages:
            fate = "removed by retention, when old enough"
        elif value in (restored_away or ()):
            fate = "gone with a restore"
        elif (boot, number) in board.overflowed and (boot.hex(), number) in in_gaps:
            fate = "overflowed, in a counted gap"
        elif (boot, number) in board.lost_from_ram:
            fate = "in RAM at a power cut"
        elif (boot, number) in board.overflowed and (
            restored_away is not None or board.flash.capacity < 1 << 20
        ):
            fate = "overflowed, its count gone with a restore or a full flash"
        else:
            fate = "lost"
        outcome.readings[fate] += 1
        if fate in ("lost", "doubled", "removed too young") and outcome.readings[fate] == 1:
            outcome.violations.append(f"{board.device.name}: reading {value} was {fate}")
    for grain in grains:
        boot, number, _ = board.taken[value_of(grain)]
        if (grain["context"]["gw:boot"], grain["context"]["gw:seq"]) != (boot.hex(), str(number)):
            outcome.violations.append(f"{board.device.name}: reading {value_of(grain)} is misnamed")
            break


def _judge_times(outcome: Outcome, board: Board, grains: list[dict[str, Any]], lied: bool) -> None:
    tolerance = _LATENCY_MS + abs(board.drift) * board.world.now_ms
    for grain in grains:
        context, true_ms = grain["context"], board.taken[value_of(grain)].true_ms
        clock = context["gw:clock"]
        outcome.clocks[clock] += 1
        if clock == "unknown":
            earliest, latest = grain["created_at"], int(context["gw:not_after"])
        else:
            earliest = latest = grain["created_at"]
        excused = lied and clock in ("estimated", "unknown")
        # An estimate may rest on one frame, and is as late as that frame was.
        earliest -= LONGEST_DELAY_MS if clock == "estimated" else 0
        if not (excused or earliest - tolerance <= true_ms <= latest + tolerance):
            error = grain["created_at"] - true_ms
            where = f"{board.device.name}: reading {value_of(grain)}"
            outcome.violations.append(f"{where} is labelled {clock}, but is {error} ms out")
            break
