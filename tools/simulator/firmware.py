"""A private copy of grainlet, whose clock, flash and link are those of the board now running."""

import importlib
import importlib.util
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import grainlet as installed
import grainlet_trial

_NAME = "simulated_grainlet"

running: Any = None  # the board whose code is being run


class _Os:
    def __getattr__(self, name: str) -> Any:
        return running.random.randbytes if name == "urandom" else getattr(running.flash.os, name)


class _Sys:
    """Each board has a starter of its own."""

    argv = ("main.py",)
    path = ("lib",)

    @property
    def modules(self) -> dict[str, Any]:
        return {"grainlet_start": running.starter}

    def __getattr__(self, name: str) -> Any:
        return getattr(sys, name)


def module(name: str) -> Any:
    return importlib.import_module(f"{_NAME}.{name}")


def _copy(name: str, original: ModuleType) -> Any:
    spec = importlib.util.spec_from_file_location(name, original.__file__)
    assert spec and spec.loader
    sys.modules[name] = copy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    return copy


def _load_trial() -> Any:
    trial = _copy(f"{_NAME}_trial", grainlet_trial)
    trial.print = lambda *_: None
    trial.restart = lambda: running.restart()
    trial._arm = lambda seconds: running.set_alarm(seconds)
    trial.disarm = lambda: running.set_alarm(None)
    return trial


def _load() -> Any:
    package = _copy(_NAME, installed)
    system = module("_runtime").system
    system.ticks_ms = lambda: running.ticks_ms()
    system.sleep_ms = lambda duration_ms: running.wait(duration_ms)
    system.exclusive = lambda function: function
    power = module("_cpython.power")
    power.doze = lambda _duration_ms: False
    power.deepsleep = lambda duration_ms: running.fall_asleep(duration_ms)
    power.awake_ms = lambda _planned_ms: 0 if running.woke_by_timer else None
    names = ("_config", "_boot", "_spool", "_kept", "_orders", "_relink", "_update")
    for one in (*map(module, names), trial):
        one.os, one.sys = _Os(), _Sys()
        one.open = lambda path, mode: running.flash.open(path, mode)
    module("_update").trial = trial
    load = module("_runtime").load
    links = SimpleNamespace(Link=lambda _config, _nonce: running.link)
    module("_node").load = lambda name: links if name == "_mqtt" else load(name)

    spool = module("_spool").Spool
    bury = spool._bury

    def bury_and_tell(self: Any, continuing: bytes) -> None:
        for boot, first, count, _ in self._runs(self.files[0]):
            running.overflowed.update((boot, number) for number in range(first, first + count))
        bury(self, continuing)

    spool._bury = bury_and_tell
    return package


trial = _load_trial()
grainlet = _load()
