"""The Unix port as a board: a REPL on a pty, and a soft reset that runs `main.py`."""

import os
import subprocess
import threading

from .needs import program


class Console:
    def __init__(self, site, runtime="micropython"):
        self.root = site.path / "board"
        self.root.mkdir()
        self._command = [program(runtime), "-i"]
        self._process = None
        self._in_program = self._off = False
        self.port, board_end = site.cable(self._carry).ends
        self._terminal = os.open(board_end, os.O_RDWR | os.O_NOCTTY)
        self._thread = threading.Thread(target=self._power, daemon=True)
        self._thread.start()
        site._cleanup.callback(self.unplug)

    def _carry(self, end, data):
        """On a board, the serial driver turns Ctrl-C into an interrupt. Here a signal does."""
        if end == 0 and self._in_program and b"\x03" in data:
            self._in_program = False
            self._process.send_signal(2)
            return data.partition(b"\x03")[2]
        return data

    def _power(self):
        while not self._off:
            has_program = (self.root / "main.py").exists()
            self._process = subprocess.Popen(
                self._command + ["main.py"] * has_program,
                cwd=self.root,
                env=os.environ | {"MICROPYPATH": ".frozen:lib"},
                **dict.fromkeys(("stdin", "stdout", "stderr"), self._terminal),
            )
            self._in_program = has_program
            self._process.wait()

    def unplug(self):
        self._off = True
        while self._thread.is_alive():
            self._process and self._process.kill()
            self._thread.join(0.05)
        os.close(self._terminal)

    def files(self):
        return {p.relative_to(self.root).as_posix() for p in self.root.rglob("*") if p.is_file()}
