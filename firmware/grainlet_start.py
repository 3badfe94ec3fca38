"""Runs a board's program, so that a crash is reported and a bad update is taken back.

A board's `main.py` is `import grainlet_start; grainlet_start.run(globals())`, and its program is
`grainlet_main.py`. No update replaces this module or `grainlet_trial`.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

node: "Any" = None  # the latest that the program has made
update = ""  # its phase, if there is one for the node to see through


def run(scope: "dict[str, Any]") -> None:
    """The program's names go into `scope`, where the REPL finds them."""
    global node, update
    names = os.listdir()
    if "grainlet.update" in names:
        update = __import__("grainlet_trial").start()
    try:
        if "grainlet.log" in names and update[:5] != "trial":
            __import__("grainlet").load("_rescue").report()
            node = None
        del names
        if sys.implementation.name == "micropython":  # this way the source is never all in RAM
            execfile("grainlet_main.py", scope)  # type: ignore[name-defined]  # noqa: F821
        else:
            with open("grainlet_main.py", "rb") as file:
                code = compile(file.read().decode(), "grainlet_main.py", "exec")
            exec(code, scope)
    except Exception as error:
        if isinstance(error, MemoryError):
            scope.clear()
        __import__("grainlet_trial").crashed(error)
