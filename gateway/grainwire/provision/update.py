"""Updating a board over its link: what to send it, and waiting for its verdict.

A module replaces a `.py` or `.mpy` of its name in the board's `lib`. A `main.py` that was copied by
hand gets the starter in front of it. On Linux, CPython restarts itself for an update, while
MicroPython's Unix port ends, for a service manager to start it again.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from grainlet_trial import PROGRAM

from ..downlink.records import DONE, UNKNOWN, outcome_of
from ..downlink.updates import Parcel
from ..oms.errors import GrainwireError, brief
from ..service import ordering
from ..service.control import NoGatewayError, live_state
from ..store.sqlite.folder import DataFolder
from . import library, program
from .target import Runtime

_MAX_BYTES = 1 << 20
_MAX_MODULES = 16
_NOT_MODULES = (
    "main",
    "code",
    "boot",
    "grainlet",
    "grainlet_main",
    "grainlet_start",
    "grainlet_trial",
)
_LOOK_EVERY_S = 0.25


class Update:
    """The files are read and checked once, before any board is asked."""

    def __init__(self, main: Path | None, modules: Sequence[Path], trial_s: int) -> None:
        names = [path.name for path in modules]
        if len(modules) > _MAX_MODULES or sum(path.stat().st_size for path in modules) > _MAX_BYTES:
            raise GrainwireError(f"an update has at most {_MAX_MODULES} modules, of 1 MB in all")
        for path in modules:
            if path.stem in _NOT_MODULES:
                raise GrainwireError(f"{path.name} cannot be a module: a program is --program")
            if names.count(path.name) > 1:
                raise GrainwireError(f"two modules are named {path.name}")
        self._main = main and (main.name, _source(main))
        self._modules = {
            path.name: _source(path) if path.suffix == ".py" else path.read_bytes()
            for path in modules
        }
        self._trial_s = trial_s

    def parcel(self, survey: Any) -> Parcel:
        """The library is part of it unless the board has this one."""
        runtime, home, has_build = _read_survey(survey)
        parcel = Parcel({}, self._trial_s)
        files = library.build(runtime)
        if files[library.BUILD].decode() != has_build:
            parcel.targets[home] = files
        if self._main:
            _check_syntax(runtime.name, *self._main)
            parcel.targets[PROGRAM] = self._main[1]
        folder = "" if runtime.library_folder == "." else "lib/"
        for name, data in self._modules.items():
            stem, _, ending = name.rpartition(".")
            if ending in ("py", "mpy"):  # any of these could be imported in its place
                rivals = [f"{at}{stem}.{kind}" for at in ("", folder) for kind in ("py", "mpy")]
                parcel.targets.update(dict.fromkeys(rivals))
            if ending == "py":
                _check_syntax(runtime.name, name, data)
                name, data = library.module_for(runtime, name, data)
            parcel.targets[folder + name] = data
        return parcel


def update_board(
    folder: DataFolder,
    name: str,
    update: Update,
    wait_s: float,
    asked_by: str,
    say: Callable[[str], None],
) -> None:
    """Returns once the board has passed its trial."""
    deadline = time.monotonic() + wait_s
    try:
        if (survey := ordering.survey(folder.path, name, wait_s)) is None:
            raise GrainwireError(f"it did not answer in {wait_s:g} s")
        parcel = update.parcel(survey)
    except GrainwireError as error:
        raise GrainwireError(f"{name} cannot be updated: {error}") from None
    if not parcel.targets:
        say(f"{name} has this grainlet already")
        return
    size_kb = sum(map(len, parcel.files().values())) / 1024
    say(f"{name}: sending {', '.join(parcel.paths())} ({size_kb:.1f} KB)")
    order_id = None
    while time.monotonic() < deadline:
        delivering = ordering.delivering(folder.path, name, parcel, asked_by, order_id)
        with suppress(NoGatewayError), delivering as (order_id, pid):  # it may be starting again
            if _has_passed(folder, name, order_id, pid, deadline, say):
                say(f"{name} runs the update")
                return
        time.sleep(_LOOK_EVERY_S)
    raise GrainwireError(
        f"{name} has not confirmed the update in {wait_s:g} s. What it has received is kept for"
        f" the next try, and `grainwire device show {name}` says whether it is on trial"
    )


def _has_passed(
    folder: DataFolder,
    name: str,
    order_id: str,
    pid: int,
    deadline: float,
    say: Callable[[str], None],
) -> bool:
    """False at the deadline, or if that gateway has gone."""
    is_on_trial = False
    while time.monotonic() < deadline:
        state = live_state(folder.path)
        ending = outcome_of(folder, order_id)
        if ending and ending.outcome == DONE:
            return True
        if ending and ending.outcome != UNKNOWN:
            raise GrainwireError(f"the update of {name} failed: {ending.reason}")
        if not state or state["pid"] != pid:
            return False
        if order_id in state["updates"]:
            say(f"\r  {state['updates'][order_id]}%")
        elif not is_on_trial and not ending:
            is_on_trial = True
            say(f"{name}: on trial")
        time.sleep(_LOOK_EVERY_S)
    return False


def _source(path: Path) -> bytes:
    """What neither kind of Python can compile is refused at once."""
    source = program.read_unchecked(path)
    try:
        _check_syntax("cpython", path.name, source)
    except GrainwireError:
        program.check_syntax(path.name, source)
    return source


def _check_syntax(runtime: str, name: str, source: bytes) -> None:
    if runtime != "cpython":
        program.check_syntax(name, source)
        return
    try:
        compile(source, name, "exec")
    except (SyntaxError, ValueError) as error:
        raise GrainwireError(f"Python cannot compile {name}: {error}") from None


def _read_survey(said: Any) -> tuple[Runtime, str, str]:
    match said:
        case {
            "name": "micropython" | "circuitpython" | "cpython" as name,
            "version": [int(), *_] as version,
            "machine": str(machine),
            "platform": str(platform),
            "mpy": int(mpy),
            "has_dtls": bool(has_dtls),
            "library_folder": "lib" | "." as folder,
            "home": "lib/grainlet" | "grainlet" as home,
            "build": str(build),
        }:
            runtime = Runtime(
                name,
                tuple(version),
                machine,
                platform,
                mpy,
                has_dtls=has_dtls,
                library_folder=folder,
            )
            return runtime, home, build
    raise GrainwireError(f"the board's account of itself cannot be read: {brief(said)}")
