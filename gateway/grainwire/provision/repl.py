"""A board at the other end of a serial port, through mpremote."""

import ast
import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport

from ..oms.errors import GrainwireError
from .target import Runtime

_ANSWER_S = 60  # for code that compiles the library, or joins a network
_REAPPEAR_S = 5

# The program has just been interrupted. A watchdog that it armed cannot be stopped, so it is fed.
_FEED_WATCHDOG = """
import sys
for _g in list(globals().values()):
    if type(_g).__name__ == 'WDT':
        import machine
        _feeder = machine.Timer(0 if sys.platform == 'esp32' else -1)
        _feeder.init(period=100, callback=lambda _, dog=_g: dog.feed())
"""
# What its node holds in RAM belongs in the spool.
_SAVE_READINGS = """
for _g in list(globals().values()):
    if type(_g).__name__ == 'Node' and hasattr(_g, 'record_grain'):
        _g.close()
"""
_MAKE_WRITABLE = """
import storage
if storage.getmount('/').readonly:
    storage.remount('/', readonly=False)
"""
_EXISTS = """
import os
try:
    os.stat({path!r})
    print('yes')
except OSError:
    pass
"""
_DESCRIBE = """
import os, sys
def _has(module, test):
    try:
        return bool(test(__import__(module)))
    except Exception:
        return False
if '/lib' in sys.path and sys.platform not in ('linux', 'darwin'):
    os.chdir('/')
_i = sys.implementation
print(repr((
    _i.name, _i.version[:3], getattr(_i, '_machine', ''), sys.platform, getattr(_i, '_mpy', 0),
    _has('network', lambda m: m.WLAN) or _has('wifi', lambda m: m.radio),
    _has('tls', lambda m: hasattr(m.SSLContext(m.PROTOCOL_DTLS_CLIENT), 'psk_key')),
    _has('hashlib', lambda m: m.sha256) or _has('hashlib', lambda m: m.new('sha256')),
    'lib' if 'lib' in sys.path or os.getcwd().rstrip('/') + '/lib' in sys.path else '.',
    _i.name != 'circuitpython' or _has('usb_cdc', lambda m: m.console or m.data),
    _has('usb_cdc', lambda m: m.data),
)))
"""
_REMOVE = """
import os
def _remove(path):
    if os.stat(path)[0] & 0x4000:
        for name in os.listdir(path):
            _remove(path + '/' + name)
        os.rmdir(path)
    else:
        os.remove(path)
"""


class Repl:
    def __init__(self, port: str) -> None:
        self.port = port
        self._folders: set[str] = set()
        self._open()

    def _open(self) -> None:
        port = self.port
        if not os.path.exists(port) and os.name == "posix":
            raise GrainwireError(f"there is no port {port}: is the board plugged in?")
        try:
            self._transport: Any = SerialTransport(port, timeout=2)
        except TransportError:
            raise GrainwireError(
                f"cannot open {port}: `grainwire doctor --serial {port}` may say why"
            ) from None

    def close(self) -> None:
        with suppress(OSError):
            self._transport.close()
        self._transport.serial.close()

    def interrupt(self) -> Runtime:
        """Stop the board's program, and ask what it runs."""
        for _ in range(3):  # opening the port may have reset it
            try:
                with redirect_stdout(io.StringIO()):  # mpremote prints what it did not expect
                    self._transport.enter_raw_repl(soft_reset=False, timeout_overall=3)
                break
            except TransportError:
                pass
            except OSError:  # and on USB, the port then goes away for a moment
                self._reopen()
        else:
            raise GrainwireError(
                f"no Python prompt answers on {self.port}. Reset the board if it sleeps;"
                " if it has no MicroPython yet, name an image with --image"
            )
        for code in (_FEED_WATCHDOG, _SAVE_READINGS):
            with suppress(GrainwireError):
                self.run(code)
        return Runtime(*ast.literal_eval(self.run(_DESCRIBE).splitlines()[-1]))

    def _reopen(self) -> None:
        self.close()
        deadline = time.monotonic() + _REAPPEAR_S
        while True:
            time.sleep(0.5)
            try:
                return self._open()
            except GrainwireError:
                if time.monotonic() > deadline:
                    raise

    def make_writable(self) -> None:
        """For CircuitPython, which does not write to a drive that a computer may be using."""
        try:
            self.run(_MAKE_WRITABLE)
        except GrainwireError:
            raise GrainwireError(
                "the board takes files only through its CIRCUITPY drive, which is not mounted:"
                " mount it (`lsblk -f` shows it), and name it with --drive if it is not found"
            ) from None

    def exists(self, path: str) -> bool:
        """mpremote's own test does not know CircuitPython's words for a missing file."""
        return bool(self.run(_EXISTS.format(path=path)))

    def read(self, path: str) -> bytes | None:
        with self._explained():
            return bytes(self._transport.fs_readfile(path)) if self.exists(path) else None

    def write(self, path: str, data: bytes) -> None:
        with self._explained():
            parts = path.split("/")
            for folder in ("/".join(parts[:end]) for end in range(1, len(parts))):
                if folder not in self._folders and not self.exists(folder):
                    self._transport.fs_mkdir(folder)
                self._folders.add(folder)
            self._transport.fs_writefile(path, data, chunk_size=512)
            if self._transport.fs_stat(path).st_size != len(data):
                raise GrainwireError(f"{path} did not fit: free some space on the board")

    def remove(self, path: str) -> None:
        self._folders.clear()
        if self.exists(path):
            self.run(f"{_REMOVE}_remove({path!r})")

    def rename(self, path: str, new_path: str) -> None:
        self._folders.clear()
        self.run(f"import os\nos.rename({path!r}, {new_path!r})")

    def restart(self) -> None:
        """A soft reset, which runs the program and keeps the port."""
        with self._explained():
            self._transport.exit_raw_repl()
            self._transport.read_until(1, b">>> ", timeout_overall=2)
            self._transport.serial.write(b"\x04")
            self._transport.serial.flush()

    def leave_with(self, statement: str) -> None:
        """Run something after which the board will not answer."""
        with suppress(TransportError, OSError):
            self._transport.exec_raw_no_follow(statement)

    def printed(self) -> str:
        """What the program has printed since the last call."""
        with suppress(OSError):
            port = self._transport.serial
            return str(port.read(port.in_waiting).decode(errors="replace"))
        return ""

    def run(self, code: str, timeout_s: float = _ANSWER_S) -> str:
        """What it prints."""
        with self._explained():
            output, error = self._transport.exec_raw(code, timeout=timeout_s)
            if error:
                raise TransportExecError(output, error.decode(errors="replace"))
            return str(output.decode(errors="replace").strip())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TransportExecError as error:
            raise GrainwireError(
                f"the board says: {error.error_output.strip().splitlines()[-1]}"
            ) from None
        except (TransportError, OSError) as error:
            reason = (
                os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            )
            raise GrainwireError(
                f"{self.port}: {reason}; check cable and space, and run this again"
            ) from None
