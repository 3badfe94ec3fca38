"""Taking an update in pieces, checking it whole, and passing its trial.

The switch and the way back are `grainlet_trial`'s, since they must work whatever this library does.
"""

import json
import os
import sys
from binascii import hexlify

import grainlet_trial as trial

from ._kept import append, make_durable, write_file
from ._runtime import WORKED, borrow, const, load, own
from ._sha256 import digesting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from typing import Any

    from ._orders import Orders

_SURVEY = const(7)
_BEGIN = const(8)
_PIECE = const(9)
_SWITCH = const(10)
_FORGET = const(11)

_BLOCK = const(4096)  # a cut costs at most so much of what has come
_LINK_OF_CHAIN = const(512)  # bytes, in the chain of digests
_SPARE_BLOCKS = const(16)  # for folders, the plan and the file system's own copies
_RESTART_MS = const(300)  # for the reply to leave
_SETTLING = const(6)  # a new version must run for this part of its trial's time
_WATCHDOG = const(3)
_READ_ONLY = const(30)


class Task:
    def __init__(self, orders: "Orders") -> None:
        self._orders = orders
        self._node = orders.node
        self._files: list[list[Any]] = []  # those still to come, each with the bytes that it lacks
        self._file: Any = None
        self._restart_at: int | None = None
        self._trial_ms = self._began = 0  # while this version is on trial
        self._has_reached = False

    # The trial

    def watch(self) -> None:
        phase = trial.phase()
        if phase in trial.TRIALS:
            if phase != trial.TRIALS[0] and borrow(own("power")).reset_cause() == _WATCHDOG:
                trial.give_up("it hung, and the watchdog reset the board")
            trial.feed()
            self._trial_ms = 1000 * trial.plan()["trial_s"]
            self._began = self._orders.uptime()
        self._tell()

    def step(self) -> None:
        now = self._orders.uptime()
        if self._restart_at is not None and now >= self._restart_at:
            self._restart()
        if not self._trial_ms:
            return
        trial.feed()
        session = self._orders.session
        if session.heard_at >= 0 and not self._has_reached:
            self._has_reached = True
            trial.note("reached", "")
        if self._has_reached and now - self._began >= self._trial_ms // _SETTLING:
            self._pass()
        elif now - self._began >= self._trial_ms:
            trial.give_up("it could not reach the gateway (" + str(session.error()) + ")")

    def before_sleep(self) -> None:
        self._close()
        if self._restart_at is not None:
            self._restart()
        if self._trial_ms and self._orders.session.heard_at >= 0:
            self._pass()
            self._node.flush()
        trial.disarm()

    def _pass(self) -> None:
        try:
            trial.advance("passed")
        except OSError:
            return
        self._trial_ms = 0
        trial.disarm()
        self._tell()

    def _tell(self) -> None:
        progress = _progress()
        if progress and progress["phase"] != "staging":
            self._orders.facts["update"] = progress
        else:
            self._orders.facts.pop("update", None)
        self._orders.announce()

    def _restart(self) -> None:
        self._restart_at = None
        self._node.flush(1000)
        self._orders.log.keep()
        trial.restart()

    # The orders

    def obeying(self, kind: int, data: bytes) -> "Generator[int, None, object]":
        try:
            if kind == _PIECE:
                self._write(data)
            elif kind == _SURVEY:
                return self._survey()
            elif kind == _BEGIN:
                return (yield from self._beginning(json.loads(data)))
            elif kind == _SWITCH:
                yield from self._switching()
            elif kind != _FORGET:
                raise ValueError("this grainlet does not know that order")
            elif trial.phase() in ("passed", "failed"):
                yield from _clearing(trial.FOLDER)
                self._tell()
        except OSError as error:
            self._files = []
            self._file = None
            if error.errno == _READ_ONLY:
                raise ValueError("its flash is read-only")
            raise ValueError("it cannot write to its flash: " + str(error))
        return None

    def _survey(self) -> "dict[str, Any]":
        path, keywords, _ = self._node._origin
        if not borrow("_config").read_config(path, keywords)["updates"]:
            raise ValueError("updates are turned off on the board")
        _first_file()
        library = getattr(load(""), "__file__", "")
        in_lib = ("/" + library).rpartition("/")[0].endswith("/lib/grainlet")
        home = "lib/grainlet" if in_lib and trial.exists("lib/grainlet") else "grainlet"
        about = sys.implementation
        has_lib = "lib" in sys.path or os.getcwd().rstrip("/") + "/lib" in sys.path
        return {
            "name": about.name,
            "version": list(about.version[:3]),
            "machine": getattr(about, "_machine", ""),
            "platform": sys.platform,
            "mpy": getattr(about, "_mpy", 0),
            "has_dtls": _has_dtls(),
            "library_folder": "lib" if has_lib and trial.exists("lib") else ".",
            "home": home,
            "build": trial.text_of(home + "/build"),
        }

    def _beginning(self, plan: "dict[str, Any]") -> "Generator[int, None, dict[str, Any]]":
        """Says how far this update has come, or where an earlier one stands that is not over."""
        self._survey()
        self._close()
        self._files = []
        progress = _progress()
        if progress and progress["phase"] != "staging":
            return progress
        if not progress or trial.plan()["digest"] != plan["digest"]:
            progress = None
            yield from _clearing(trial.FOLDER)
            _check_room(plan)
        for name in ["", "/new/", "/old/"] + ["/new/" + name for name, _ in plan["files"]]:
            folder = (trial.FOLDER + name).rpartition("/")[0] or trial.FOLDER
            if not trial.exists(folder):
                os.mkdir(folder)
                yield WORKED
        if plan != (progress and trial.plan()):
            write_file(trial.FOLDER + "/staging", json.dumps(plan).encode())
        held = 0
        for name, size in plan["files"]:
            path = trial.FOLDER + "/new/" + name
            there = -1 if self._files or not trial.exists(path) else os.stat(path)[6]
            there = there if there <= size else -1
            held += max(there, 0)
            if there < size:
                self._files.append([path, size - max(there, 0), "ab" if there > 0 else "wb"])
            yield WORKED
        return {"id": plan["id"], "phase": "staging", "held": held}

    def _write(self, data: bytes) -> None:
        while self._files and (data or not self._files[0][1]):
            path, lacking, mode = entry = self._files[0]
            self._file = self._file or open(path, mode)
            piece = data[:lacking]
            data = data[lacking:]
            append(self._file, piece)
            entry[1] -= len(piece)
            entry[2] = "ab"
            if not entry[1]:
                self._close()
                self._files.pop(0)
            elif self._file.tell() % _BLOCK < len(piece):
                make_durable(self._file)
        if data:
            raise ValueError("no update is waiting for that piece")

    def _close(self) -> None:
        file = self._file
        self._file = None
        if file:
            make_durable(file)
            file.close()

    def _switching(self) -> "Iterator[int]":
        if trial.phase() != "staging":
            raise ValueError("no update has begun")
        self._write(b"")
        plan = trial.plan()
        chain = b""
        for name, _ in plan["files"]:
            with open(trial.FOLDER + "/new/" + name, "rb") as file:
                while True:
                    data = file.read(_LINK_OF_CHAIN)
                    chain = yield from digesting(chain + data)
                    if len(data) < _LINK_OF_CHAIN:
                        break
        if hexlify(chain).decode() != plan["digest"]:
            yield from _clearing(trial.FOLDER)
            raise ValueError("what its flash holds is not what was sent")
        _put_starter_in_front()
        trial.advance("switching")
        self._restart_at = self._orders.uptime() + _RESTART_MS


def _progress() -> "dict[str, Any] | None":
    phase = trial.phase()
    if not phase:
        return None
    reason = trial.text_of(trial.FOLDER + "/reason") if phase == "failed" else ""
    phase = phase if phase in ("staging", "passed", "failed") else "trial"
    return {"id": trial.plan().get("id"), "phase": phase, "reason": reason}


def _has_dtls() -> bool:
    try:
        return bool(load(own("serial")).has_dtls())
    except ImportError:
        return False


def _check_room(plan: "dict[str, Any]") -> None:
    _, block, _, _, free = os.statvfs(".")[:5]
    needed = _SPARE_BLOCKS + sum(size // block + 1 for _, size in plan["files"])
    if needed > free:
        sizes = (needed * block // 1024, free * block // 1024)
        raise ValueError("its flash is too small: this needs %d KB, and %d KB are free" % sizes)


def _first_file() -> str:
    """The file that the board runs at its start."""
    names: list[str] = [name.rpartition("/")[2] for name in getattr(sys, "argv", [])[:1]]
    for name in names + list(borrow(own("power")).FIRST_FILES):
        if name.endswith(".py") and trial.exists(name):
            return name
    raise ValueError("its program is not a file in its own folder, such as main.py")


def _put_starter_in_front() -> None:
    """For a program that was copied to the board by hand."""
    name = _first_file()
    with open(name, "rb") as file:
        source = file.read()
    if b"grainlet_start" not in source:
        write_file(trial.PROGRAM, source)
        write_file(name, trial.STARTER)


def _clearing(folder: str) -> "Iterator[int]":
    """The plan goes last, so that a cut leaves no litter without it."""
    if trial.exists(folder):
        for name in sorted(os.listdir(folder), key=lambda name: name in trial.PHASES):
            path = folder + "/" + name
            if os.stat(path)[0] & 0x4000:
                yield from _clearing(path)
            else:
                os.remove(path)
                yield WORKED
        os.rmdir(folder)
