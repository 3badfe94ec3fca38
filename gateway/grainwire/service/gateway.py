"""The running gateway: links, ingest and store joined."""

import base64
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from filelock import FileLock, Timeout

from ..ingest.clock import Clock
from ..ingest.committer import Committer
from ..ingest.frames import parse_health
from ..ingest.preview import Preview
from ..ingest.reception import Reception
from ..ingest.roster import Roster
from ..links import host, topics
from ..links.address import BrokerUrl, Endpoint
from ..links.line_ports import LinePorts
from ..links.serial_ports import SerialPorts
from ..oms.errors import GrainwireError
from ..store.database import DamagedError, FullError
from ..store.jumps import LAST_RUN, Jumps
from ..store.sqlite.folder import GATEWAY_LOCK, DataFolder
from .adoption import LONGEST_S
from .backups import Backups, Schedule
from .control import Answer, ControlServer, HasHungUp
from .live import LiveReaders, Prompter, wait_until_current
from .patrol import Patrol
from .posted import commit_posted
from .sentry import Sentry
from .switchboard import Switchboard
from .troubles import Troubles
from .upkeep import Upkeep

if TYPE_CHECKING:
    from ..links.mqtt import BrokerClient

_TICK_S = 0.1
_BUSY_S = 0.5  # a longer wait for a locked database counts as trouble, and is retried
_ORDERS_BUSY_S = 3
_LAST_COMMITS = 20
_START_S = 30
_NO_BROKER = "the gateway runs with no broker: give it --broker or --listen"

_log = logging.getLogger(__name__)


class Link(Protocol):
    @property
    def ready(self) -> bool: ...
    @property
    def failure(self) -> str | None: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def describe(self) -> str: ...


@dataclass
class Settings:
    data: Path
    broker: BrokerUrl | None = None
    broker_password: str | None = field(default=None, repr=False)
    broker_ca: Path | None = None
    listen: Endpoint | None = None  # the embedded broker's
    listen_tls: Endpoint | None = None
    serial: list[str] | None = None  # an empty list searches USB
    baud: int = 115200
    trust_clock: bool = False
    backups: Schedule | None = None


class Gateway:
    def __init__(self, settings: Settings, companions: Sequence[Link] = ()) -> None:
        """Companions, such as the HTTP server, start after the links and stop before them."""
        self._companions = companions
        self._settings = settings
        self._stopping = False
        self._started_ms = host.now().mono_ms
        self._links: list[Link] = []
        self._ports: SerialPorts | None = None
        self._broker: BrokerClient | None = None

    def stop(self) -> None:
        """Safe from a signal handler or another thread."""
        self._stopping = True

    def run(self, on_ready: Callable[[list[str]], None]) -> None:
        """Serve until `stop`. `on_ready` is told what listens, once all of it does."""
        with ExitStack() as stack:
            self._start(stack)
            reception, committer = self._reception, self._committer
            announced = False
            while not self._stopping:
                for link in self._links:
                    if link.failure:
                        raise GrainwireError(link.failure)
                if not announced and all(link.ready for link in self._links):
                    announced = True
                    on_ready(self._described())
                if committer.trouble or not reception.urgent:
                    reception.stirred.wait(_TICK_S)
                reception.stirred.clear()
                committer.tick()
                if not committer.trouble:
                    self._rehearse()
                self._upkeep.step(reception.clock())
                self._troubles.step()
                if committer.has_met_damage:
                    committer.has_met_damage = False
                    self._patrol.hasten()
            for _ in range(_LAST_COMMITS):
                committer.commit()
                if committer.trouble or not reception.has_readings():
                    break
            self._upkeep.seal()

    def _start(self, stack: ExitStack) -> None:
        settings = self._settings
        folder = stack.enter_context(DataFolder(settings.data, busy_s=_BUSY_S))
        if folder.database.is_alone:
            raise FullError(f"the disk of {settings.data} is full: remove any file of 1 MB from it")
        try:
            stack.enter_context(FileLock(settings.data / GATEWAY_LOCK, timeout=0, mode=0o600))
        except Timeout:
            raise GrainwireError(f"another gateway is already running on {settings.data}") from None
        roster_folder = stack.enter_context(DataFolder(settings.data, busy_s=_BUSY_S))
        self._did = folder.keys.gateway_did
        jumps, last_run_ms = Jumps(), None
        with suppress(DamagedError):
            jumps, last_run_ms = Jumps.load(folder.database), folder.database.setting(LAST_RUN)
        trusted = jumps.trusted_offset_ms(host.boot_id())
        clock = Clock(host.now(), last_run_ms, trusted, trust=settings.trust_clock)
        roster = Roster(roster_folder.devices, roster_folder.keys)
        self._reception = reception = Reception(roster, clock, host.now)
        reception.preview = preview = Preview(self._did)
        self._rehearse = partial(preview.rehearse, folder, reception, host.boot_id())
        self._committer = Committer(folder, reception, host.boot_id())
        self._upkeep = Upkeep(folder, jumps, host.boot_id(), reception.clock())
        self._troubles = Troubles(folder, reception)
        self._patrol = Patrol(settings.data)
        stack.callback(self._patrol.stop)
        orders_folder = stack.enter_context(DataFolder(settings.data, busy_s=_ORDERS_BUSY_S))
        self._switchboard = Switchboard(orders_folder, reception)
        stack.callback(self._switchboard.stop)
        sentry_folder = stack.enter_context(DataFolder(settings.data, busy_s=_ORDERS_BUSY_S))
        stack.callback(Sentry(sentry_folder).stop)
        if settings.broker:
            from ..links.mqtt import BrokerClient

            login = (settings.broker_password, settings.broker_ca, f"grainwire-{self._did[-12:]}")
            self._broker = BrokerClient(reception, settings.data, settings.broker, *login)
            self._links.append(self._broker)
        if settings.listen or settings.listen_tls:
            from ..links.broker import EmbeddedBroker

            _warn_of_a_new_certificate(folder, settings, roster)
            listeners = (settings.listen, settings.listen_tls)
            self._links.append(EmbeddedBroker(reception, folder.keys, *listeners))
        if settings.serial is not None:
            self._ports = SerialPorts(reception, settings.serial, settings.baud)
            self._links.append(self._ports)
        self._lines = LinePorts(reception)
        self._links.append(self._lines)
        self._backups = settings.backups and Backups(settings.data, self._did, settings.backups)
        self._links += [*filter(None, [self._backups]), *self._companions]
        for link in self._links:
            stack.callback(link.stop)
            link.start()
        stack.callback(Prompter(reception).stop)
        stack.callback((readers := LiveReaders(reception)).stop)
        stack.callback(ControlServer(settings.data, self._answer, readers.serve).stop)

    @contextmanager
    def _answer(self, request: Answer, has_hung_up: HasHungUp) -> Iterator[Answer]:
        if "order" in request:
            with self._switchboard.answer(request, has_hung_up) as answer:
                yield {"pid": os.getpid(), **answer}
            return
        with ExitStack() as lent:
            if "post" in request:
                posted = (bytes.fromhex(request["post"]), base64.b64decode(request["body"]))
                yield {
                    "pid": os.getpid(),
                    **commit_posted(self._reception, self._committer, *posted),
                }
            elif "follow" in request:
                yield {"pid": os.getpid(), "follows": True}
            elif "up_to_date" in request:
                yield {"pid": os.getpid(), "answer": wait_until_current(self._reception, request)}
            elif "announced" in request:
                yield {"pid": os.getpid(), **self._announced(request["announced"])}
            else:
                if "catch_up" in request:
                    self._lines.scan()
                    if self._broker:
                        self._broker.catch_up()
                for ports in (self._ports, self._lines) if "lend" in request else ():
                    if ports:
                        lent.enter_context(ports.lend(request["lend"]))
                yield self._state()

    def _announced(self, prefix: str) -> Answer:
        if not self._has_broker():
            return {"error": _NO_BROKER}
        try:
            if self._broker:
                self._broker.ask_for_announcements(prefix, LONGEST_S)
        except GrainwireError as error:
            return {"error": str(error)}
        return {"answer": self._reception.announcements.devices(prefix)}

    def _has_broker(self) -> bool:
        return bool(self._broker or self._settings.listen or self._settings.listen_tls)

    def _described(self) -> list[str]:
        return [text for link in self._links if (text := link.describe())]

    def _unheard(self) -> dict[str, str]:
        """Why a foreign device cannot be heard, by its name."""
        roster = self._reception.roster
        troubles = self._lines.troubles | (
            self._broker.subscriptions.troubles() if self._broker else {}
        )
        if not self._has_broker():
            troubles |= dict.fromkeys(topics.foreign_sources(roster), _NO_BROKER)
        return {one.name: troubles[one.id] for one in roster.devices() if one.id in troubles}

    def _state(self) -> Answer:
        clock = self._reception.clock()
        paths = self._ports.paths() if self._ports else {}
        accuracies = self._reception.accuracies()
        return {
            "pid": os.getpid(),
            "links": self._described(),
            "trouble": self._committer.trouble,
            "key_trouble": self._reception.roster.trouble,
            "keyless": self._reception.roster.keyless,
            "unheard": self._unheard(),
            "backup_trouble": self._backups and self._backups.trouble,
            "damage": self._patrol.unnoted,
            "clock": "in doubt" if clock.doubt else "trusted" if clock.sure else "unconfirmed",
            "clock_doubt": clock.doubt,
            "rejected": self._reception.rejections(),
            "updates": self._switchboard.progress(),
            "uptime_ms": clock.mono_ms - self._started_ms,
            "calm_since": self._troubles.calm_since(),
            "alerts": [a for one in self._companions for a in getattr(one, "alert_states", list)()],
            "backups": self._backups and self._backups.describe(),
            "devices": {
                device.hex(): {
                    "boot": presence.frame.boot.hex(),
                    "uptime_ms": presence.frame.uptime_ms,
                    "seen_ms": presence.seen_mono_ms + clock.offset_ms,
                    "health": parse_health(presence.frame.health),
                    "port": paths.get(device),
                    "twin_ms": self._reception.twin_heard_ms(device),
                    "clock_bound_ms": accuracies[device][0],
                    "clock_drift_ppm": accuracies[device][1],
                }
                for device, presence in self._reception.presences().items()
                if presence.frame and device in accuracies
            },
        }


def _warn_of_a_new_certificate(folder: DataFolder, settings: Settings, roster: Roster) -> None:
    pinning = [one.name for one in roster.devices() if (one.link or "").startswith("mqtts")]
    if settings.listen_tls and pinning and not folder.keys.has("broker"):
        _log.warning(
            "keys/broker.json is missing, so the broker gets a new certificate. If %s pinned the"
            " old one, put that file back from your copy of the keys",
            pinning[0],
        )


@contextmanager
def in_background(settings: Settings, companions: Sequence[Link] = ()) -> Iterator[list[str]]:
    """A gateway in a thread, for as long as the block lasts. Yields what listens."""
    gateway = Gateway(settings, companions)
    ready: Future[list[str]] = Future()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(gateway.run, ready.set_result)
        try:
            either: list[Future[Any]] = [ready, running]
            wait(either, _START_S, FIRST_COMPLETED)
            if running.done():
                running.result()
            if not ready.done():
                raise GrainwireError("the gateway could not reach its broker")
            yield ready.result()
        finally:
            gateway.stop()
