"""From a board on a cable to its first reading, step by step."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..links import usb
from ..oms.errors import GrainwireError
from ..service.control import asking, live_state
from ..store.devices import Device
from ..store.sqlite.folder import DataFolder
from . import enrol, library, program
from .drive import CIRCUITPY, Drive, find_drive
from .first_reading import Progress, wait_for_reading
from .identity import Identity, broker_link
from .image import write_image
from .installation import Installation
from .repl import Repl
from .target import Runtime, Target

_CONFIG = "grainlet.json"
_SLEEP_STATE = "grainlet.sleep"
_REAPPEAR_S = 20
_WAIT_S = 45
_SLOW_WAIT_S = 120  # where SHA-256 is in bytecode, and a handshake takes many polls


@dataclass
class Request:
    device: Device  # its link is None unless the user named one
    settings: enrol.Config
    port: str | None
    drive: Path | None
    board: str | None
    program: Path | None
    modules: list[Path]
    image: Path | None
    wait_s: int | None


class Flash:
    def __init__(
        self,
        folder: DataFolder,
        request: Request,
        say: Callable[[str], None],
        allows: Callable[[str], bool],
    ) -> None:
        """`allows` is asked before anything of the user's is replaced."""
        self._folder = folder
        self._request = request
        self._say = say
        self._allows = allows
        self._repl: Repl | None = None
        self._runtime: Runtime | None = None

    def run(self) -> None:
        request = self._request
        with self._step("checking the files"):
            board = request.board and program.check_board_name(request.board)
            source = program.read_source(request.program) if request.program else None
            modules = {path.name: _module(path) for path in request.modules}
        with ExitStack() as held:
            port, data_port = self._find_ports(held)
            with self._restarting_afterwards():
                with self._step("connecting to the board"):
                    target, runtime = self._connect(held, port)
                    earlier = enrol.parse_config(target.read(_CONFIG) or b"")
                    identity = Identity(self._folder, request.device, earlier)
                    folder = program.board_folder(runtime, board)
                    chosen = program.Program(target, runtime, source, folder)
                    link = self._link(identity, runtime)
                    self._confirm(identity.conflict())
                    if chosen.replaces_the_users:
                        self._confirm(f"the board has your own {chosen.name}")
                settings = identity.settings(link, request.settings)
                self._install_library(target, runtime, identity, link, settings)
                self._configure(target, identity, link, settings)
                with self._step("writing the program" if chosen.changes else "keeping the program"):
                    for name, data in modules.items():
                        program.replace(target, f"{runtime.library_folder}/{name}", data)
                    chosen.install()
                    if not chosen.is_started_by_us:
                        self._say(
                            f"  {chosen.name} is your own; give it as --program to log crashes"
                        )
                    if runtime.circuitpython:
                        program.leave_safe_mode(target, runtime)
                assert identity.device
                before = Progress(self._folder, identity.device)
            wait_s = request.wait_s
            if wait_s is None:
                wait_s = _WAIT_S if runtime.has_sha256 else _SLOW_WAIT_S
            if not wait_s or b"grainlet" not in chosen.source:
                note = (
                    "" if b"grainlet" in chosen.source else f"; {chosen.name} does not use it yet"
                )
                self._say(f"grainlet is on the board{note}")
                return
            own_port = (data_port if runtime.has_data_port else port) if link == "usb" else None
            repl = self._repl if link != "usb" else None
            if repl is None:
                held.close()  # the gateway needs the port
            with self._step("waiting for the first reading"):
                wait_for_reading(before, own_port, repl.printed if repl else str, wait_s)
        running = "" if live_state(self._folder.path) else "`grainwire run` collects the rest, and "
        self._say(f"a reading is stored. {running}`grainwire query` shows them")

    @contextmanager
    def _step(self, what: str) -> Iterator[None]:
        self._say(what)
        try:
            yield
        except GrainwireError as error:
            raise GrainwireError(f"{what} failed: {error}") from error
        except OSError as error:
            raise GrainwireError(f"{what} failed: {error.filename}: {error.strerror}") from error

    def _find_ports(self, held: ExitStack) -> tuple[str | None, str | None]:
        """The board's console and any data port, borrowed from the gateway.

        That is after any image has been written.
        """
        request = self._request
        with self._step("finding the board"):
            port = request.port or (None if request.drive else self._only_port())
            console, data = self._borrow(held, port)
        if request.image:
            with self._step(f"writing {request.image.name}"):
                write_image(request.image, console, request.drive)
                deadline = time.monotonic() + _REAPPEAR_S
                time.sleep(2)  # the old port is still there for a moment
                while not (port and Path(port).exists()) and time.monotonic() < deadline:
                    time.sleep(0.2)
                    port = request.port or self._only_port()
                console, data = self._borrow(held, port)
        return console, data

    def _borrow(self, held: ExitStack, port: str | None) -> tuple[str | None, str | None]:
        ports = usb.console_and_data(port) if port else (None, None)
        for path in filter(None, ports):
            held.enter_context(asking(self._folder.path, lend=str(Path(path).absolute())))
        return ports

    def _only_port(self) -> str | None:
        ports = usb.console_ports()
        gateway = live_state(self._folder.path)
        in_use = {
            device: usb.console_and_data(heard["port"])[0]
            for device, heard in (gateway["devices"] if gateway else {}).items()
            if heard["port"]
        }
        known = self._folder.devices.find(self._request.device.name)
        if known and in_use.get(known.id.hex()) in ports:
            return str(in_use[known.id.hex()])
        ports = [port for port in ports if port not in in_use.values()]
        if len(ports) > 1:
            raise GrainwireError(f"name one of {', '.join(ports)} with --port")
        return ports[0] if ports else None

    def _connect(self, held: ExitStack, port: str | None) -> tuple[Target, Runtime]:
        root = None if self._request.image else self._request.drive
        if port is not None:
            self._repl = held.enter_context(closing(Repl(port)))
            runtime = self._repl.interrupt()
            root = (root or find_drive(CIRCUITPY)) if runtime.circuitpython else None
        elif root := root or find_drive(CIRCUITPY):
            runtime = Drive(root).runtime()
        else:
            raise GrainwireError(
                "none was found on USB: use a cable that carries data, or name it with --port"
            )
        self._runtime = runtime
        library.check_supported(runtime)
        self._say(f"  {runtime}")
        if root:  # a CircuitPython board that shows a drive cannot write to it itself
            return Drive(root), runtime
        assert self._repl
        if runtime.circuitpython:
            self._repl.make_writable()
        return self._repl, runtime

    def _link(self, identity: Identity, runtime: Runtime) -> str:
        request = self._request
        earlier = identity.earlier_link() if identity.keeps_key else None
        if "wifi" in request.settings:
            if not runtime.has_wifi:
                raise GrainwireError("this board has no Wi-Fi: leave out --wifi, and it uses USB")
            if not (request.device.link or (earlier and earlier.startswith("mqtt"))):
                return broker_link(live_state(self._folder.path))
        link = request.device.link or earlier or "usb"
        if link == "usb" and not runtime.has_usb:
            others = "--wifi SSID, or " if runtime.has_wifi else ""
            raise GrainwireError(
                f"this board's USB port carries only text: use {others}--link uart:0"
            )
        return link

    def _confirm(self, loss: str | None) -> None:
        if loss and not self._allows(loss):
            raise GrainwireError(f"{loss}. Nothing was changed; --overwrite goes ahead")

    def _install_library(
        self,
        target: Target,
        runtime: Runtime,
        identity: Identity,
        link: str,
        settings: enrol.Config,
    ) -> None:
        installation = Installation(target, runtime)
        try:
            with self._step("copying the library"):
                files = library.build(runtime)
                installation.stage(files, lambda n: self._say(f"\r  {n} of {len(files)} files"))
                built_for = library.architecture(runtime) or "no machine code"
                size_kb = sum(map(len, files.values())) // 1024
                self._say(f"  {len(files)} files, {size_kb} KB, {built_for}")
            with self._step("trying it on the board" if self._repl else "checking its settings"):
                if runtime.circuitpython:
                    enrol.check_self_signed(settings.get("pin"))
                if self._repl:
                    trial = identity.trial_configuration(link, settings)
                    self._judge_wifi(installation.try_out(self._repl, trial))
        except GrainwireError:
            installation.abandon()
            raise
        with self._step("switching to it"):
            installation.switch()

    def _judge_wifi(self, trouble: str | None) -> None:
        """With no wait for a reading, the board may be meant for a network that is elsewhere."""
        if trouble and (self._request.wait_s != 0 or "password" in trouble):
            raise GrainwireError(f"{trouble}. Nothing was changed")
        if trouble:
            self._say(f"  {trouble}")

    def _configure(
        self, target: Target, identity: Identity, link: str, settings: enrol.Config
    ) -> None:
        name = self._request.device.name
        with self._step("keeping its key" if identity.keeps_key else f"enrolling {name}"):
            config = identity.configuration(link, settings)
            program.replace(target, _CONFIG, enrol.config_bytes(config))
            target.remove(_SLEEP_STATE)  # any sleep has been cut short
            self._say(f"  link {link}")

    @contextmanager
    def _restarting_afterwards(self) -> Iterator[None]:
        """After a failure too, so that the board goes on as it was."""
        try:
            yield
        except BaseException:
            with suppress(GrainwireError):
                self._restart()
            raise
        with self._step("restarting the board"):
            if self._repl is None:
                self._say("  press its reset button now")
            self._restart()

    def _restart(self) -> None:
        if not (self._repl and self._runtime):
            return
        if self._runtime.circuitpython:  # only this runs boot.py, and ends safe mode
            self._repl.leave_with("import microcontroller; microcontroller.reset()")
        else:
            self._repl.restart()


def _module(path: Path) -> bytes:
    return program.read_source(path) if path.suffix == ".py" else path.read_bytes()
