"""`as_circuitpython.run(path)` runs a program on CPython with CircuitPython 9's modules."""

import atexit
import builtins
import errno
import gc
import mmap
import os
import runpy
import socket
import ssl as real_ssl
import sys
import threading
import time
from types import SimpleNamespace

import serial
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

_STARTED = time.monotonic()


def _ticks_ms():
    """It wraps half a second in."""
    return (int((time.monotonic() - _STARTED) * 1000) - 500) % 2**29


def _new_hash(name, data=b""):
    raise ValueError("Unsupported hash algorithm")


class AES:
    def __init__(self, key, mode=1, IV=None, segment_size=8):
        self._mode = {2: modes.CBC, 6: modes.CTR}[mode]
        self.rekey(key, IV)

    def rekey(self, key, IV=None):
        self._update = Cipher(algorithms.AES(key), self._mode(bytes(IV))).encryptor().update

    def encrypt_into(self, src, dest):
        assert len(src) == len(dest)
        dest[:] = self._update(bytes(src))


class Serial:
    """`usb_cdc.Serial`. A read with no timeout would wait for ever."""

    timeout = write_timeout = None
    connected = True
    out_waiting = 0

    def __init__(self):
        self._port = serial.Serial(os.environ["STANDIN_PORT"], timeout=0)

    @property
    def in_waiting(self):
        return self._port.in_waiting

    def readinto(self, buf):
        assert self.timeout == 0
        return self._port.readinto(buf)

    def write(self, buf):
        return self._port.write(buf[:256] if self.write_timeout == 0 else buf)  # its FIFO


class UART(Serial):
    def __init__(self, tx=None, rx=None, *, baudrate=9600, timeout=1, receiver_buffer_size=64):
        super().__init__()
        self.timeout = timeout


class Socket:
    def __init__(self, real):
        self._real = real

    def setsockopt(self, level, optname, value):
        self._real.setsockopt(level, optname, value)

    def settimeout(self, value):
        self._real.settimeout(value)

    def connect(self, address):
        self._real.connect(address)

    def send(self, data, /):
        return self._real.send(data)

    def recv_into(self, buffer, bufsize=0):
        try:
            return self._real.recv_into(buffer, bufsize)
        except real_ssl.SSLWantReadError:
            raise OSError(errno.EAGAIN, "") from None

    def close(self):
        self._real.close()


class SocketPool:
    AF_INET, SOCK_STREAM = socket.AF_INET, socket.SOCK_STREAM
    IPPROTO_TCP, TCP_NODELAY = socket.IPPROTO_TCP, socket.TCP_NODELAY

    def __init__(self, radio):
        self._radio = radio

    def socket(self, family=AF_INET, type=SOCK_STREAM, proto=0):
        assert self._radio.connected
        return Socket(socket.socket(family, type))


class SSLContext:
    def __init__(self):
        self._real = real_ssl.SSLContext(real_ssl.PROTOCOL_TLS_CLIENT)

    def load_verify_locations(self, cafile=None, capath=None, cadata=None):
        self._real.load_verify_locations(cadata=cadata)

    def wrap_socket(self, sock, *, server_side=False, server_hostname=None):
        return Socket(self._real.wrap_socket(sock._real, server_hostname=server_hostname))


class Radio:
    connected = False

    def connect(self, ssid, password=b"", *, channel=0, bssid=None, timeout=None):
        assert timeout
        if password and not 8 <= len(password) <= 64:
            raise ValueError("password length must be 8-64")
        if ssid != "shed":
            raise ConnectionError("No network with that ssid")
        if password != "hunter22":
            raise ConnectionError("Authentication failure")
        self.connected = True

    def stop_station(self):
        self.connected = False


class TimeAlarm:
    def __init__(self, *, monotonic_time=None, epoch_time=None):
        self.monotonic_time = monotonic_time


def _alarm():
    slept = os.path.exists("asleep")
    memory = bytearray(open("memory", "rb").read() if os.path.exists("memory") else 256)
    atexit.register(lambda: open("memory", "wb").write(memory))

    def exit_and_deep_sleep_until_alarms(*alarms, preserve_dios=()):
        open("asleep", "w").close()
        sys.exit()

    return {
        "sleep_memory": memory,
        "wake_alarm": TimeAlarm() if slept else None,
        "time": SimpleNamespace(TimeAlarm=TimeAlarm),
        "exit_and_deep_sleep_until_alarms": exit_and_deep_sleep_until_alarms,
    }


def _supervisor(on_usb):
    reloaded = os.path.exists("reloaded")

    def reload():
        open("reloaded", "w").close()
        sys.exit()

    return {
        "ticks_ms": _ticks_ms,
        "reload": reload,
        "RunReason": SimpleNamespace(SUPERVISOR_RELOAD="reload"),
        "runtime": SimpleNamespace(usb_connected=on_usb, run_reason="reload" if reloaded else ""),
    }


class Watchdog:
    """An RP2040's, which waits for 8 seconds at most."""

    def __init__(self):
        self.__dict__.update(timeout=0, mode=None, _timer=None)

    def __setattr__(self, name, value):
        if name == "timeout" and value > 8:
            raise ValueError("timeout must be <= 8")
        self.__dict__[name] = value
        self.feed()

    def feed(self):
        if self._timer:
            self._timer.cancel()
        if self.mode:
            self.__dict__["_timer"] = threading.Timer(self.timeout, _reset, ["WATCHDOG"])
            self._timer.daemon = True
            self._timer.start()


def _reset(reason="SOFTWARE"):
    with os.fdopen(os.open("reset", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "w") as file:
        file.write(reason)
    os._exit(0)


def _nvm():
    cells = os.open("nvm", os.O_RDWR | os.O_CREAT)
    os.ftruncate(cells, 4096)
    return mmap.mmap(cells, 4096)


def _show_the_drive():
    """While a computer has the drive, the board cannot write to it."""
    real_open = open

    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only filesystem")

    def read_only(path, mode="r", *rest, **keywords):
        return real_open(path, mode, *rest, **keywords) if mode[0] == "r" else refuse()

    builtins.open = read_only
    os.mkdir = os.rename = os.remove = refuse


def run(path, lacking=()):
    """`lacking` names modules that this board has not got, its `temperature`, or `writing`."""
    reset = open("reset").read() if os.path.exists("reset") else "BROWNOUT"
    port = Serial() if os.environ.get("STANDIN_PORT") else None
    temperature = None if "temperature" in lacking else 31.5
    reasons = ["POWER_ON", "BROWNOUT", "SOFTWARE", "DEEP_SLEEP_ALARM", "RESET_PIN", "WATCHDOG"]
    modules = {
        "aesio": {"AES": AES, "MODE_ECB": 1, "MODE_CBC": 2, "MODE_CTR": 6},
        "alarm": _alarm(),
        "board": {"TX": 0, "RX": 1},
        "busio": {"UART": UART},
        "hashlib": {"new": _new_hash},
        "microcontroller": {
            "ResetReason": SimpleNamespace(**{reason: reason for reason in reasons}),
            "cpu": SimpleNamespace(reset_reason=reset, temperature=temperature),
            "nvm": _nvm(),
            "reset": _reset,
            "watchdog": Watchdog(),
        },
        "socketpool": {"SocketPool": SocketPool},
        "ssl": {"create_default_context": SSLContext},
        "supervisor": _supervisor(on_usb=port is not None),
        "usb_cdc": {"console": port, "data": None},
        "watchdog": {"WatchDogMode": SimpleNamespace(RESET="reset")},
        "wifi": {"radio": Radio()},
    }
    runpy.run_path(os.devnull)  # loads what it needs while the real modules are in place
    sys.modules.update({name: SimpleNamespace(**names) for name, names in modules.items()})
    sys.modules.update(dict.fromkeys(lacking))
    gc.mem_free = lambda: 123456
    sys.implementation.name = "circuitpython"
    sys.implementation._machine = "a stand-in"
    if "writing" in lacking:
        _show_the_drive()
    runpy.run_path(path)
