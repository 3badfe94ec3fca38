"""A board at the other end of a serial port, through mpremote."""

import ast
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport

from ..oms.errors import GrainwireError
from .target import Runtime

# The program has just been interrupted, and what its node holds in RAM belongs in the spool.
_SAVE_READINGS = """
for _g in list(globals().values()):
    if type(_g).__name__ == 'Node' and hasattr(_g, 'record_grain'):
        _g.close()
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
    _has('hashlib', lambda m: m.sha256),
    'lib' if 'lib' in sys.path or os.getcwd().rstrip('/') + '/lib' in sys.path else '.',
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
        if not os.path.exists(port) and os.name == "posix":
            raise GrainwireError(f"there is no port {port}: is the board plugged in?")
        try:
            self._transport: Any = SerialTransport(port, timeout=2)
        except TransportError:
            raise GrainwireError(
                f"cannot open {port}: `grainwire doctor --serial {port}` may say why"
            ) from None
        self._folders: set[str] = set()

    def close(self) -> None:
        with suppress(OSError):
            self._transport.close()
        self._transport.serial.close()

    def interrupt(self) -> Runtime:
        """Stop the board's program, and ask what it runs."""
        for tries_left in (2, 1, 0):  # opening the port may have reset it
            try:
                with redirect_stdout(io.StringIO()):  # mpremote prints what it did not expect
                    self._transport.enter_raw_repl(soft_reset=False, timeout_overall=3)
                break
            except (TransportError, OSError):
                if not tries_left:
                    raise GrainwireError(
                        f"no Python prompt answers on {self.port}. Reset the board if it sleeps;"
                        " if it has no MicroPython yet, name an image with --image"
                    ) from None
        with suppress(GrainwireError):
            self._run(_SAVE_READINGS)
        return Runtime(*ast.literal_eval(self._run(_DESCRIBE).decode().strip().splitlines()[-1]))

    def read(self, path: str) -> bytes | None:
        with self._explained():
            found = self._transport.fs_exists(path)
            return bytes(self._transport.fs_readfile(path)) if found else None

    def write(self, path: str, data: bytes) -> None:
        with self._explained():
            parts = path.split("/")
            for folder in ("/".join(parts[:end]) for end in range(1, len(parts))):
                if folder not in self._folders and not self._transport.fs_exists(folder):
                    self._transport.fs_mkdir(folder)
                self._folders.add(folder)
            self._transport.fs_writefile(path, data, chunk_size=512)
            if self._transport.fs_stat(path).st_size != len(data):
                raise GrainwireError(f"{path} did not fit: free some space on the board")

    def remove(self, path: str) -> None:
        self._folders.clear()
        with self._explained():
            if self._transport.fs_exists(path):
                self._run(f"{_REMOVE}_remove({path!r})")

    def rename(self, path: str, new_path: str) -> None:
        self._folders.clear()
        self._run(f"import os\nos.rename({path!r}, {new_path!r})")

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

    def _run(self, code: str) -> bytes:
        with self._explained():
            return bytes(self._transport.exec(code))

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
