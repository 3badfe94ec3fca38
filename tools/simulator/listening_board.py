"""A simulated board that declares a command and a setting, and whose files can be updated."""

from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from grainwire.downlink.updates import Parcel
from grainwire.store.devices import Device
from grainwire.store.keys import DeviceKey

from .board import Board, Stopped
from .firmware import trial
from .flash import PowerCut

if TYPE_CHECKING:
    from .world import World

GOOD, CRASHES, HANGS = "runs", "crashes", "hangs"
_TRIAL_S = 12


def parcel(version: int, behaviour: str) -> Parcel:
    """Every file names the version, and every other version has one file more."""
    mark = f"{version} {behaviour} ".encode()
    targets = {
        "lib/grainlet": {"node": mark * 60, "empty": b""},
        trial.PROGRAM: mark * 30,
        "lib/soil": mark if version % 2 else None,
    }
    return Parcel(targets, _TRIAL_S)


def _files(one: Parcel) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for path, content in one.targets.items():
        if isinstance(content, dict):
            files |= {f"{path}/{name}": data for name, data in content.items()}
        elif content is not None:
            files[path] = content
    return files


class ListeningBoard(Board):
    def __init__(
        self, world: "World", device: Device, key: DeviceKey, settings: dict[str, int]
    ) -> None:
        super().__init__(world, device, key, settings)
        self.obeyed: list[tuple[int, int]] = []  # the number of each call, and when it ran
        self.violations: list[str] = []
        self.version = self._settled = 0
        self.level: Any = None
        self._alarm: object = None
        self.flash.folders |= {"lib", "lib/grainlet"}
        files = _files(parcel(0, GOOD)) | {"main.py": trial.STARTER}
        self.flash.files |= {path: bytearray(data) for path, data in files.items()}

    def _run_program(self) -> None:
        self._alarm = None
        self.starter = SimpleNamespace(node=None, update=trial.start())
        behaviour = self._check_files()
        if behaviour == HANGS:
            return
        super()._run_program()
        self.level = self.node.setting("level", 0)
        self.node.command("act", number=int)(self._act)
        if behaviour == CRASHES:
            trial.crashed(ValueError("no such pin"))

    def _check_files(self) -> str:
        files = self.flash.files
        held = {path: files[path] for path in files if path.startswith(("lib/", trial.PROGRAM))}
        number, behaviour, *_ = [*held.get(trial.PROGRAM, b"").decode().split(), "-1", GOOD]
        self.version = int(number)
        if held != _files(parcel(self.version, behaviour)):
            self.violations.append("it started with a mixture of versions")
        elif trial.phase() in trial.TRIALS:
            return behaviour
        elif behaviour != GOOD or self.version < self._settled:
            self.violations.append(f"it has settled on version {number}, which {behaviour}")
        self._settled = self.version
        return GOOD

    def _act(self, number: int) -> int:
        self.obeyed.append((number, self.world.now_ms))
        self.node.log("acting on", number)
        if number % 11 == 10:
            raise PowerCut
        if number % 7 == 6:
            raise ValueError(number)
        return -number

    # What the firmware calls.

    def restart(self) -> None:
        with suppress(Exception):
            self.node.close()
        self.world.after(300, self.start)
        raise Stopped

    def set_alarm(self, seconds: int | None) -> None:
        """A node that polls ends its own trial before this."""
        self._alarm = alarm = object()

        def ring() -> None:
            if self._alarm is alarm and trial.phase() in trial.TRIALS:
                trial.give_up("it hung")

        if seconds:
            self.world.after(1000 * seconds, lambda: self.node or self._run(ring))
