"""One run: a seed decides the boards, their readings and the faults."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from grainwire.store.database import FullError

from .board import Board
from .caller import Caller
from .expiry import Expiry
from .invariants import Outcome, judge
from .listening_board import ListeningBoard
from .network import Weather
from .world import World, value_of

_DAY_MS = 86_400_000


class Scenario:
    def __init__(
        self,
        world: World,
        gives_orders: bool = False,
        removes: bool = False,
        starts_unheard: bool = False,
    ) -> None:
        self._starts_unheard = starts_unheard
        self._gives_orders = gives_orders
        self._expiry = Expiry(world) if removes else None
        self.world = world
        self.random = world.random
        self.restored_away: dict[str, set[int]] = {}
        self.clock_lied = False
        self._backed_up = False
        self._last_repair_ms = 0

    def play(self) -> Outcome:
        world, random = self.world, self.random
        boards = [self._make_board() for _ in range(random.choice((1, 1, 2)))]
        world.gateway.start()
        if self._starts_unheard:
            self._boot_unheard(boards[0])
        elif random.random() < 0.3:
            self.refusal(boards[0])
        faults = [*_FAULTS, *random.choices(_FAULTS, k=10)]  # each seed has its favourites
        callers = [Caller(board) for board in boards if isinstance(board, ListeningBoard)]
        if callers:  # they change keys over the link
            faults = [name for name in faults if name != "key_rotation"] + ["armed_move_cut"] * 6
        if self._expiry:
            faults += ["clock_step", "host_power_cut", "unseen_jump", "lying_time_server"] * 2
        rates = [random.choice((0.1, 1, 1, 10)) for _ in boards]
        for _ in range(random.randrange(100, 500)):
            if random.random() < 0.025:
                name = random.choice(faults)
                world.faults[name.replace("_", " ")] += 1
                getattr(self, name)(random.choice(boards))
            for board, rate in zip(boards, rates, strict=True):
                board.record(int(rate + random.random()), random.choice((0, 0, 0, 1, 2)))
            for caller in callers:
                caller.act()
            world.run(100)
        for board in boards:
            board.flash.cut_after = board.flash.cut_after_moves = None
        world.gateway.disk.killed_at = None
        world.run(self._last_repair_ms - world.now_ms, 500)
        drained = world.drain()
        broken = [
            f"{caller.board.device.name}: {violation}"
            for caller in callers
            for violation in caller.violations(bool(self.restored_away))
        ]
        expired = self._expiry.ages if self._expiry else {}
        outcome = judge(world, drained, self.restored_away, self.clock_lied, expired)
        outcome.violations += broken
        for caller in callers:
            outcome.orders += caller.outcomes
        return outcome

    def _make_board(self) -> Board:
        random = self.random
        board = self.world.add_board(
            "",
            ListeningBoard if self._gives_orders else Board,
            ring=random.choice((64, 256, 1024)),
            ram_ms=random.choice((1000, 5000, 60000)),
            spool_kb=random.choice((0, 12, 12, 256, 256)),
        )
        board.drift = random.choice((0, 0.0001, -0.0001, 0.03, -0.03))
        board.tick_mask = (1 << random.choice((29, 30))) - 1
        board.first_tick = board.tick_mask - random.randrange(60_000)
        if random.random() < 0.1:
            board.flash.capacity = 14_000
        self.bad_weather(board)
        board.start()
        return board

    def _boot_unheard(self, board: Board) -> None:
        """A late boot that never reaches the gateway: its readings are younger than they look."""
        board.cut_power()
        self.world.pass_time(60_000)
        board.start()
        board.record(5)
        board.call(lambda node: node.close())
        board.cut_power()
        board.start()

    def _later(self, longest_ms: int, repair: Callable[[], object]) -> None:
        delay = self.random.randrange(100, longest_ms)
        self._last_repair_ms = max(self._last_repair_ms, self.world.now_ms + delay)
        self.world.after(delay, repair)

    def _for_a_while(self, holder: object, flag: str) -> None:
        setattr(holder, flag, True)
        self._later(30_000, partial(setattr, holder, flag, False))

    def bad_weather(self, board: Board) -> None:
        board.link.weather = Weather(*(self.random.choice((0, 0, 0.02, 0.2)) for _ in range(5)))

    def partition(self, board: Board) -> None:
        self._for_a_while(board.link, self.random.choice(("partitioned", "drops_acks")))

    def refusal(self, board: Board) -> None:
        self._for_a_while(board.link, "refusing")

    def congestion(self, board: Board) -> None:
        self.clock_lied = True  # an estimate from late frames is late too
        self._for_a_while(board.link, "congested")

    def busy_outage(self, board: Board) -> None:
        """Enough readings, on both sides of a reset, to overflow a small spool."""
        self.refusal(board)
        board.record(50)
        board.call(lambda node: node.close())
        board.cut_power()
        board.start()
        self.burst(board)

    def burst(self, board: Board) -> None:
        for _ in range(self.random.randrange(5, 40)):
            board.record(60, self.random.choice((0, 2)))
            self.world.run(20)

    def board_power_cut(self, board: Board) -> None:
        if board.node:
            board.cut_power()
            self._later(5_000, board.start)

    def armed_flash_cut(self, board: Board) -> None:
        board.flash.cut_after = self.random.randrange(self.random.choice((100, 5000)))

    def armed_move_cut(self, board: Board) -> None:
        board.flash.cut_after_moves = self.random.randrange(12)

    def deep_sleep(self, board: Board) -> None:
        board.call(lambda node: node.flush(self.random.choice((0, 300, 2000))))
        board.call(lambda node: node.deepsleep(self.random.randrange(100, 10_000)))

    def key_rotation(self, board: Board) -> None:
        gateway = self.world.gateway
        if not (gateway.disk.locked or gateway.disk.killed_at):
            with suppress(FullError):  # the operator is told, and the board keeps its key
                fresh = gateway.folder.devices.rotate(board.device)
                board.install(self.world.settle_key(board.device, fresh))

    def gateway_kill(self, _board: Board) -> None:
        gateway = self.world.gateway
        gateway.disk.killed_at = self.random.choice(("before", "after", None))
        if gateway.disk.killed_at is None:
            gateway.kill()
            self._later(10_000, gateway.start)

    def locked_database(self, _board: Board) -> None:
        self._for_a_while(self.world.gateway.disk, "locked")

    def full_disk(self, _board: Board) -> None:
        self.world.gateway.fill_disk(True)
        self._later(30_000, partial(self.world.gateway.fill_disk, False))

    def backup_or_restore(self, _board: Board) -> None:
        world, gateway = self.world, self.world.gateway
        if gateway.disk.killed_at or gateway.folder.segments.waiting_boots():
            return
        if not self._backed_up:
            self._backed_up = True
            gateway.back_up()
            return
        before = [set(map(value_of, world.stored(board))) for board in world.boards]
        gateway.restore()
        for board, held in zip(world.boards, before, strict=True):
            gone = held - set(map(value_of, world.stored(board)))
            self.restored_away.setdefault(board.device.name, set()).update(gone)
        self._later(5_000, gateway.start)

    def clock_step(self, _board: Board) -> None:
        self._wrong_clock(self.random.choice((-3 * _DAY_MS, 3650 * _DAY_MS, 9_000)), 45_000)

    def host_power_cut(self, _board: Board) -> None:
        """It comes back with a slow clock, as a Raspberry Pi does."""
        if not self.world.gateway.clock_error_ms:
            self.world.gateway.reboot_host()
            self._wrong_clock(-self.random.choice((20_000, 3 * _DAY_MS)), 60_000)
            self._later(5_000, self.world.gateway.start)

    def unseen_jump(self, _board: Board) -> None:
        gateway = self.world.gateway
        if not gateway.clock_error_ms:
            self.random.choice((gateway.kill, gateway.reboot_host))()
            self._wrong_clock(365 * _DAY_MS, 60_000, self.random.random() < 0.5)
            self._later(5_000, gateway.start)

    def lying_time_server(self, _board: Board) -> None:
        self._wrong_clock(self.random.choice((-3, 365)) * _DAY_MS, 45_000, True)

    def _wrong_clock(self, error_ms: int, longest_ms: int, synchronised: bool = False) -> None:
        gateway = self.world.gateway

        def correct() -> None:
            gateway.clock_error_ms, gateway.synchronised = 0, True

        if not gateway.clock_error_ms:
            self.clock_lied = True
            gateway.clock_error_ms, gateway.synchronised = error_ms, synchronised
            self._later(longest_ms, correct)


_FAULTS = (
    *("bad_weather", "partition", "refusal", "burst", "board_power_cut", "armed_flash_cut"),
    *("deep_sleep", "key_rotation", "gateway_kill", "locked_database", "full_disk"),
    *("backup_or_restore", "clock_step", "host_power_cut", "congestion", "busy_outage"),
)


def play(seed: int) -> Outcome:
    with closing(World(seed)) as world:
        world.gateway.prompts = seed % 6 in (0, 4, 5)
        world.has_live_sensor = seed % 6 == 4
        return Scenario(
            world, seed % 3 == 2, removes=seed % 6 == 1, starts_unheard=seed % 12 == 7
        ).play()
