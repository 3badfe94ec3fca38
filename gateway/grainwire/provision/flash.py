"""From a board on a cable to its first reading, step by step."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..control import asking, live_state
from ..links import usb
from ..oms.errors import GrainwireError
from ..store.devices import Device
from ..store.folder import DataFolder
from . import enrol, library, program
from .drive import CIRCUITPY, Drive, find_drive
from .first_reading import counts, wait_for_reading
from .identity import Identity, broker_link
from .image import write_image
from .repl import Repl
from .target import Runtime, Target

_CONFIG = "grainlet.json"
_REAPPEAR_S = 20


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
    wait_s: int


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

    def run(self) -> None:
        request = self._request
        with self._step("checking the files"):
            board = request.board and program.check_board_name(request.board)
            source = program.read_source(request.program) if request.program else None
            modules = {path.name: _module(path) for path in request.modules}
        with ExitStack() as held:
            port = self._find_port(held)
            with self._step("connecting to the board"):
                target, runtime = self._connect(held, port)
                library.check_supported(runtime)
                self._say(f"  {runtime}")
                identity = Identity(
                    self._folder, request.device, enrol.parse_config(target.read(_CONFIG) or b"")
                )
                chosen = program.Program(
                    target, runtime, source, program.board_folder(runtime, board)
                )
                link = self._link(identity, runtime)
                self._confirm(identity.conflict())
                self._confirm(
                    f"the board has your own {chosen.name}" if chosen.replaces_the_users else None
                )
            with self._step("copying the library"):
                self._install_library(target, runtime, link)
                for name, data in modules.items():
                    target.write(f"{runtime.library_folder}/{name}", data)
            with self._step(
                "keeping its key" if identity.keeps_key else f"enrolling {request.device.name}"
            ):
                config = identity.configuration(link, request.settings)
                program.replace(target, _CONFIG, enrol.config_bytes(config))
                self._say(f"  link {link}")
            with self._step(f"{'writing' if chosen.changes else 'keeping'} {chosen.name}"):
                chosen.install()
                if runtime.circuitpython and link == "usb":
                    program.enable_data_port(target)
            assert identity.device
            before = counts(self._folder, identity.device)
            self._restart(runtime)
            if not request.wait_s or b"grainlet" not in chosen.source:
                note = (
                    "" if b"grainlet" in chosen.source else f"; {chosen.name} does not use it yet"
                )
                self._say(f"grainlet is on the board{note}")
                return
            repl = self._repl
            if repl is None or link == "usb":
                held.close()  # the gateway needs the port
            with self._step("waiting for the first reading"):
                own_port = port if link == "usb" and not runtime.circuitpython else None
                printed = repl.printed if repl and link != "usb" else str
                wait_for_reading(
                    self._folder, identity.device, before, own_port, printed, request.wait_s
                )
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

    def _find_port(self, held: ExitStack) -> str | None:
        """The board's port, borrowed from the gateway, after any image has been written."""
        request = self._request
        with self._step("finding the board"):
            port = request.port or (None if request.drive else self._only_port())
            if port:
                held.enter_context(asking(self._folder.path, lend=str(Path(port).absolute())))
        if request.image:
            with self._step(f"writing {request.image.name}"):
                write_image(request.image, port, request.drive)
                deadline = time.monotonic() + _REAPPEAR_S
                time.sleep(2)  # the old port is still there for a moment
                while not (port and Path(port).exists()) and time.monotonic() < deadline:
                    time.sleep(0.2)
                    port = request.port or self._only_port()
                if port:
                    held.enter_context(asking(self._folder.path, lend=str(Path(port).absolute())))
        return port

    def _only_port(self) -> str | None:
        ports = usb.console_ports()
        gateway = live_state(self._folder.path)
        in_use = (
            {id_: heard["port"] for id_, heard in gateway["devices"].items()} if gateway else {}
        )
        known = self._folder.devices.find(self._request.device.name)
        if known and in_use.get(known.id.hex()) in ports:
            return str(in_use[known.id.hex()])
        ports = [port for port in ports if port not in in_use.values()]
        if len(ports) > 1:
            raise GrainwireError(f"name one of {', '.join(ports)} with --port")
        return ports[0] if ports else None

    def _connect(self, held: ExitStack, port: str | None) -> tuple[Target, Runtime]:
        drive = None if self._request.image else self._request.drive
        if port is None:
            root = drive or find_drive(CIRCUITPY)
            if root is None:
                raise GrainwireError(
                    "none was found on USB: use a cable that carries data, or name it with --port"
                )
            return Drive(root), Drive(root).runtime()
        self._repl = repl = held.enter_context(closing(Repl(port)))
        runtime = repl.interrupt()
        # A CircuitPython board that shows a drive cannot write to it itself.
        root = (drive or find_drive(CIRCUITPY)) if runtime.circuitpython else None
        return Drive(root) if root else repl, runtime

    def _link(self, identity: Identity, runtime: Runtime) -> str:
        request = self._request
        earlier = identity.earlier_link() if identity.keeps_key else None
        if "wifi" in request.settings:
            if not runtime.has_wifi:
                raise GrainwireError("this board has no Wi-Fi: leave out --wifi, and it uses USB")
            if not (request.device.link or (earlier and earlier.startswith("mqtt"))):
                return broker_link(live_state(self._folder.path))
        return request.device.link or earlier or "usb"

    def _confirm(self, loss: str | None) -> None:
        if loss and not self._allows(loss):
            if self._repl:
                self._repl.restart()
            raise GrainwireError(f"{loss}. Nothing was changed; --overwrite goes ahead")

    def _install_library(self, target: Target, runtime: Runtime, link: str) -> None:
        """Beside the old one first, so that a cable pulled half-way leaves a board that works."""
        files = library.build(runtime, link)
        home = f"{runtime.library_folder}/grainlet"
        target.remove(f"{home}_new")
        for number, (name, data) in enumerate(files.items(), start=1):
            target.write(f"{home}_new/{name}", data)
            self._say(f"\r  {number} of {len(files)} modules")
        target.remove(home)
        target.rename(f"{home}_new", home)
        built_for = library.architecture(runtime) or "no machine code"
        self._say(
            f"  {len(files)} modules, {sum(map(len, files.values())) // 1024} KB, {built_for}"
        )

    def _restart(self, runtime: Runtime) -> None:
        with self._step("restarting the board"):
            if self._repl is None:
                self._say("  press its reset button now")
            elif runtime.circuitpython:  # boot.py runs only after a hard reset
                self._repl.leave_with("import microcontroller; microcontroller.reset()")
            else:
                self._repl.restart()


def _module(path: Path) -> bytes:
    return program.read_source(path) if path.suffix == ".py" else path.read_bytes()
