"""The process that answers HTTP for a running gateway. `listening.py` starts it."""

import json
import os
import signal
import socket
import sys
import threading
from importlib import import_module
from types import ModuleType

_IDLE_S = 300


def _leave_with_the_gateway() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _load_uvicorn_without_its_command() -> None:
    """The package imports its command line, and with it 2 MB of click and multiprocessing."""
    stand_in = sys.modules["uvicorn.main"] = ModuleType("uvicorn.main")
    vars(stand_in)["__getattr__"] = lambda _name: None
    import_module("uvicorn")
    del sys.modules["uvicorn.main"]


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the gateway's to act on
    order = json.loads(sys.stdin.readline() or sys.exit())
    if sys.platform == "win32":
        listener = socket.fromshare(bytes.fromhex(order["shared"]))
    else:
        listener = socket.socket(fileno=order["handle"])
    threading.Thread(target=_leave_with_the_gateway, daemon=True).start()
    _load_uvicorn_without_its_command()

    from .server import serve

    serve(order["data"], listener, beside_gateway=True, idle_s=_IDLE_S)


main()
