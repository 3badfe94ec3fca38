"""`as_circuitpython.run(path)` runs a program on CPython with CircuitPython 9's modules."""

import errno
import gc
import os
import runpy
import socket
import ssl as real_ssl
import sys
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
    def __init__(self, key, mode=0, IV=None, segment_size=8):
        assert mode == 1
        self._update = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update

    def encrypt_into(self, src, dest):
        assert len(src) == len(dest) == 16
        dest[:] = self._update(bytes(src))


class Serial:
    """`usb_cdc.Serial`. A read with no timeout would wait for ever."""

    timeout = write_timeout = None

    def __init__(self):
        self._port = serial.Serial(os.environ["STANDIN_PORT"], timeout=0)

    @property
    def in_waiting(self):
        return self._port.in_waiting

    def readinto(self, buf):
        assert self.timeout == 0
        return self._port.readinto(buf)

    def write(self, buf):
        return self._port.write(buf)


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
        if (ssid, password) != ("shed", "hunter2"):
            raise ConnectionError("No network with that ssid")
        self.connected = True


class TimeAlarm:
    def __init__(self, *, monotonic_time=None, epoch_time=None):
        self.monotonic_time = monotonic_time


def _alarm():
    slept = os.path.exists("asleep")
    memory = bytearray(open("asleep", "rb").read() if slept else 256)

    def exit_and_deep_sleep_until_alarms(*alarms, preserve_dios=()):
        open("asleep", "wb").write(memory)
        sys.exit()

    return {
        "sleep_memory": memory,
        "wake_alarm": TimeAlarm() if slept else None,
        "time": SimpleNamespace(TimeAlarm=TimeAlarm),
        "exit_and_deep_sleep_until_alarms": exit_and_deep_sleep_until_alarms,
    }


def run(path):
    reasons = ["POWER_ON", "BROWNOUT", "SOFTWARE", "DEEP_SLEEP_ALARM", "RESET_PIN", "WATCHDOG"]
    modules = {
        "aesio": {"AES": AES, "MODE_ECB": 1},
        "alarm": _alarm(),
        "board": {"TX": 0, "RX": 1},
        "busio": {"UART": UART},
        "hashlib": {"new": _new_hash},
        "microcontroller": {
            "ResetReason": SimpleNamespace(**{reason: reason for reason in reasons}),
            "cpu": SimpleNamespace(reset_reason="BROWNOUT", temperature=31.5),
        },
        "socketpool": {"SocketPool": SocketPool},
        "ssl": {"create_default_context": SSLContext},
        "supervisor": {"ticks_ms": _ticks_ms},
        "usb_cdc": {"data": Serial() if os.environ.get("STANDIN_PORT") else None},
        "wifi": {"radio": Radio()},
    }
    runpy.run_path(os.devnull)  # loads what it needs while the real modules are in place
    sys.modules.update({name: SimpleNamespace(**names) for name, names in modules.items()})
    gc.mem_free = lambda: 123456
    sys.implementation.name = "circuitpython"
    sys.implementation._machine = "a stand-in"
    runpy.run_path(path)
