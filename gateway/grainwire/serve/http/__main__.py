"""The process that answers HTTP for a running gateway. `listening.py` starts it."""

import json
import os
import signal
import socket
import sys
import threading

_IDLE_S = 300


def _leave_with_the_gateway() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the gateway's to act on
    order = json.loads(sys.stdin.readline() or sys.exit())
    if sys.platform == "win32":
        listener = socket.fromshare(bytes.fromhex(order["shared"]))
    else:
        listener = socket.socket(fileno=order["handle"])
    threading.Thread(target=_leave_with_the_gateway, daemon=True).start()

    from .server import serve

    serve(order["data"], listener, beside_gateway=True, idle_s=_IDLE_S)


main()
