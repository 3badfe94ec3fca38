"""After an uncaught exception: keep its traceback, reset, and listen before the program runs again.

So a program that crashes at every start can still be replaced. `grainlet_start` outlives updates of
this library, and calls `crashed` and `report` by these names.
"""

import grainlet_trial as trial

from ._kept import read_record, write_record
from ._node import Node
from ._runtime import TICKS, const, system

_LOG = "grainlet.log"
_STEADY_MS = const(60000)  # a crash after so long is a first one again
_FIRST_PAUSE_MS = const(2000)  # it doubles with each crash in a row
_LONGEST_PAUSE_MS = const(60000)
_CONNECTING_MS = const(20000)
_MOMENT_MS = const(500)  # the wait after an order, for another
_LINGER_MS = const(5000)  # the same in an update, which is compiled between two of them

_earlier = [0, 0]  # the crashes in a row before this start, and when the program began


def crashed(traceback: str, node: "Node | None") -> None:
    in_a_row = _earlier[0] if (system.ticks_ms() - _earlier[1]) & TICKS < _STEADY_MS else 0
    node = node or Node()
    orders = node._obeying()
    try:
        orders.declared.check_silence(True)
    except Exception as error:
        orders.log.add_crash(trial.traceback_of(error))
    orders.log.add_crash(traceback)
    if not orders.log.keep(in_a_row + 1):  # a read-only or full flash: this is its only chance
        _listen(node, _CONNECTING_MS // 2)
    elif node.connected and node.pending:
        node.flush(1000)


def report() -> None:
    """At a start that finds a log in flash."""
    try:
        record = read_record(_LOG)
        crashes = record.get("crashes")
        if not crashes:
            return
        record["crashes"] = 0
        write_record(_LOG, record)
    except (OSError, ValueError):
        return
    _listen(Node(), min(_FIRST_PAUSE_MS << min(crashes - 1, 8), _LONGEST_PAUSE_MS))
    _earlier[:] = [crashes, system.ticks_ms()]


def _listen(node: Node, pause_ms: int) -> None:
    orders = node._obeying()
    orders.facts["stopped"] = True
    orders.announce()
    began = orders.uptime()
    while True:
        node.poll()
        system.sleep_ms(2)
        now = orders.uptime()
        is_waiting = not node.connected and now - began < _CONNECTING_MS
        lingers = "_update" in orders.tasks or "_relink" in orders.tasks
        quiet_ms = _LINGER_MS if lingers else _MOMENT_MS
        is_busy = orders.obeyed_at >= 0 and now - orders.obeyed_at < quiet_ms
        if now - began >= pause_ms and not (is_waiting or is_busy):
            break
    orders.before_sleep()
    node.close()
