"""Switches to an update, watches its trial, and goes back. It needs nothing of the library.

An update's folder holds the files that come in `new`, those that left in `old`, and a plan. The
plan's file is named for the phase, so that each step is one rename, which a cut leaves done or not
done. No program runs between two phases.
"""

import json
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = "grainlet.update"
PROGRAM = "grainlet_main.py"
STARTER = b"""# Your program is grainlet_main.py. This runs it, and reports its crashes.
import grainlet_start

grainlet_start.run(globals())
"""
TRIALS = ("trial1", "trial2", "trial3")  # one for each start
PHASES = ("staging", "switching") + TRIALS + ("reverting", "passed", "failed")

_GRACE_S = 5  # the node ends a trial first where it can, since it knows a better reason
_RUNTIME = sys.implementation.name

_alarm: "Any" = None
_watchdog_s = 0


def exists(path: str) -> bool:
    try:
        return bool(os.stat(path))
    except OSError:
        return False


def text_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode()
    except (OSError, ValueError):
        return ""


def note(name: str, text: str) -> None:
    try:
        with open(FOLDER + "/" + name, "wb") as file:
            file.write(text.encode())
    except OSError:
        pass  # the trial does not depend on it


def phase() -> str:
    for name in os.listdir(FOLDER) if exists(FOLDER) else ():
        if name in PHASES:
            return name
    return ""


def plan() -> "dict[str, Any]":
    found: dict[str, Any] = json.loads(text_of(FOLDER + "/" + phase()))
    if found["version"] > 1:
        raise ValueError("the update is for a newer grainlet_trial: flash the board by cable")
    return found


def advance(to: str) -> None:
    _rename(FOLDER + "/" + phase(), FOLDER + "/" + to)


def start() -> str:
    """Before the program. Returns the phase, if the gateway has yet to hear how it ends."""
    try:
        _go_on()
    except (OSError, ValueError) as error:  # whatever is there is better than nothing
        print("grainlet: the update cannot go on:", repr(error))
        return ""
    now = phase()
    if now in TRIALS:
        _arm(plan()["trial_s"] + _GRACE_S)
    return "" if now == "staging" else now


def _go_on() -> None:
    now = phase()
    if now == "switching":
        try:
            _switch()
            advance(TRIALS[0])
        except OSError as error:
            _fail("its files could not be moved: " + repr(error))
    elif now in TRIALS[:-1]:
        if exists(FOLDER + "/reached"):
            os.remove(FOLDER + "/reached")
        advance(TRIALS[TRIALS.index(now) + 1])
    elif now == TRIALS[-1]:
        if exists(FOLDER + "/reached"):  # its power is switched off after each reading
            advance("passed")
        else:
            _fail("it started three times, and did not reach the gateway")
    if phase() == "reverting":
        _revert()
        advance("failed")


def _moves() -> "list[tuple[str, bool, str, str]]":
    """For each path that changes: whether something comes there, from where, and the way out."""
    return [
        (path, comes, FOLDER + "/new/" + str(at), FOLDER + "/old/" + str(at))
        for at, (path, comes) in enumerate(plan()["targets"])
    ]


def _switch() -> None:
    for path, comes, new, old in _moves():
        if exists(path) and (exists(new) or not comes):
            _rename(path, old)
        if exists(new):
            _rename(new, path)


def _revert() -> None:
    for path, comes, new, old in _moves():
        if comes and exists(path) and not exists(new):
            _rename(path, new)
        if exists(old):
            _rename(old, path)


def _rename(path: str, new_path: str) -> None:
    os.rename(path, new_path)
    if hasattr(os, "sync"):
        os.sync()


def _fail(reason: str) -> None:
    note("reason", reason[-1200:])
    advance("reverting")


def give_up(reason: str) -> None:
    try:
        _fail(reason)
    finally:
        restart()


def crashed(error: Exception) -> None:
    text = traceback_of(error)
    print(text)
    if phase() in TRIALS:
        give_up("it crashed:\n" + text)
    try:
        __import__("grainlet").load("_rescue").crashed(text, _node())
    except Exception as another:
        print("grainlet: the crash cannot be reported:", repr(another))
        time.sleep(10)
    time.sleep(0.5)  # a reset takes USB away, with what it has not yet sent
    restart()


def _node() -> "Any":
    return getattr(sys.modules.get("grainlet_start"), "node", None)


def traceback_of(error: Exception) -> str:
    if _RUNTIME == "micropython":
        out = __import__("io").StringIO()
        sys.print_exception(error, out)  # type: ignore[attr-defined]
        text: str = out.getvalue()
    else:
        text = "".join(__import__("traceback").format_exception(error))
    return text.strip()


def restart() -> None:
    try:
        _node().close()  # its readings go to the spool
    except Exception:
        pass
    if _RUNTIME == "circuitpython":
        __import__("microcontroller").reset()
    elif _RUNTIME == "cpython":
        sys.stdout.flush()
        os.execv(sys.executable, sys.orig_argv)
    elif hasattr(__import__("machine"), "reset"):
        __import__("machine").reset()
    else:  # the Unix port: whatever started it starts it again
        os.system("kill -KILL $PPID")


def _arm(seconds: int) -> None:
    """Against a hang. An ESP32's few timers are left to the program."""
    global _alarm, _watchdog_s
    if _RUNTIME == "circuitpython":
        _alarm = __import__("microcontroller").watchdog
        if _alarm:
            try:
                _alarm.timeout = _watchdog_s = seconds
            except ValueError:
                _alarm.timeout = _watchdog_s = 8  # an RP2040's longest
            _alarm.mode = __import__("watchdog").WatchDogMode.RESET
    elif sys.platform == "rp2":
        timer = __import__("machine").Timer
        _alarm = timer(mode=timer.ONE_SHOT, period=1000 * seconds, callback=_ring_soon)
    else:
        _alarm = __import__("_thread")
        if sys.platform == "esp32":
            _alarm.stack_size(12288)
        _alarm.start_new_thread(_ring_after, (seconds,))


def _ring_soon(_timer: object) -> None:
    __import__("micropython").schedule(_ring, None)  # the timer's own context may not allocate


def _ring_after(seconds: int) -> None:
    for _ in range(seconds):
        if _alarm:
            time.sleep(1)
    _ring(None)


def _ring(_: object) -> None:
    if _alarm and phase() in TRIALS:
        give_up("it hung, or stopped calling poll")


def feed() -> None:
    if _alarm and _watchdog_s:
        _alarm.feed()


def disarm() -> None:
    global _alarm
    alarm = _alarm
    _alarm = None
    if alarm and _watchdog_s:
        if alarm.timeout == _watchdog_s:  # else the program has taken it over
            alarm.mode = None
    elif alarm and sys.platform == "rp2":
        alarm.deinit()
