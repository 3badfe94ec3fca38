"""Puts the library on a board, so that a cut at any moment leaves one that starts."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from grainlet_trial import FOLDER as UPDATE

from ..oms.errors import GrainwireError
from . import library, program
from .enrol import Config, config_bytes
from .repl import Repl
from .target import Runtime, Target

_STAGED = "grainlet_new"
_IN_FRONT = "grainlet"  # a board imports from its root before it looks in `lib`
_DROPPED = "grainlet.dropped"
_JOIN_S = 15

# It makes a node with the new library, as the program will. Nothing is sent.
_START = """
import sys
for _m in list(sys.modules):  # from an earlier trial
    if _m.startswith({package!r}):
        del sys.modules[_m]
try:
    __import__({package!r}).Node({config!r}, spool_kb=0, ring=1)
except MemoryError:  # the old program still holds the heap
    pass
"""
_JOIN = """
import json, sys, time
with open({config!r}) as _f:
    _c = json.load(_f)
_w = __import__({package!r}).load('_' + sys.implementation.name + '.wifi')
_w = _w.Wifi(_c['wifi'], _c.get('wifi_password', ''))
try:
    _w.join(True)
    for _ in range({seconds} * 10):
        if _w.joined():
            break
        time.sleep(0.1)
except OSError:
    pass
print('' if _w.joined() else _w.trouble() or 'it could not join ' + _c['wifi'])
"""


class Installation:
    """The new library is copied beside the old one, tried there, and switched to in one rename."""

    def __init__(self, target: Target, runtime: Runtime) -> None:
        self._target = target
        self._runtime = runtime
        self._has_lib = runtime.library_folder != "."
        self._home = f"{runtime.library_folder}/grainlet"
        self._staged = f"{runtime.library_folder}/{_STAGED}"

    def stage(self, files: Mapping[str, bytes], on_file: Callable[[int], None]) -> None:
        self._target.remove(self._staged)
        for number, (name, data) in enumerate(files.items(), start=1):
            self._target.write(f"{self._staged}/{name}", data)
            on_file(number)

    def try_out(self, repl: Repl, config: Config) -> str | None:
        """Raises if the board could not start so. Returns why it cannot join its Wi-Fi, if so."""
        path = f"{self._staged}/trial.json"
        self._target.write(path, config_bytes(config))
        trouble = None
        try:
            repl.run(_START.format(package=_STAGED, config=path))
        except GrainwireError as error:
            raise GrainwireError(f"grainlet cannot start on {config['link']}: {error}") from None
        if config["link"].startswith("mqtt") and config.get("wifi"):
            trouble = repl.run(_JOIN.format(package=_STAGED, config=path, seconds=_JOIN_S))
        for litter in ("trial.json", "trial.starts"):
            self._target.remove(f"{self._staged}/{litter}")
        return trouble or None

    def switch(self) -> None:
        self._drop_update()
        if self._has_lib:
            if self._target.exists(_IN_FRONT):  # an earlier switch was cut short
                self._move_home(_IN_FRONT)
            self._target.rename(self._staged, _IN_FRONT)
        self._move_home(_IN_FRONT if self._has_lib else self._staged)
        for name, data in library.starters(self._runtime).items():
            path = f"{self._runtime.library_folder}/{name}"
            if self._target.read(path) != data:
                program.replace(self._target, path, data)

    def abandon(self) -> None:
        with suppress(GrainwireError, OSError):
            self._target.remove(self._staged)

    def _drop_update(self) -> None:
        """One that is on trial would later put its old files back over these."""
        self._target.remove(_DROPPED)
        if self._target.exists(UPDATE):
            self._target.rename(UPDATE, _DROPPED)
            self._target.remove(_DROPPED)

    def _move_home(self, path: str) -> None:
        self._target.remove(self._home)
        self._target.rename(path, self._home)
