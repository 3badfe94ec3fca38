"""Ticks, locking and hashing on CPython."""

import gc
import hashlib
import threading
import time
import unicodedata
from collections.abc import Callable
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

sha256: Any = hashlib.sha256
collect = gc.collect

SHA256_IN_HARDWARE = False
SHA256_BLOCK = False
WEAK_ENTROPY = False
SPOOL_BY_DEFAULT = True

# There are no interrupts to mask, so any cheap call will do. Handlers run in threads instead.
lock = unlock = bool
_recording = threading.RLock()


def exclusive(function: _F) -> _F:
    """Let one thread at a time into the functions that carry this decorator."""

    def guarded(*arguments: object) -> object:
        with _recording:
            return function(*arguments)

    return cast(_F, guarded)


def ticks_ms() -> int:
    return time.monotonic_ns() // 1_000_000


def sleep_ms(duration_ms: int) -> None:
    time.sleep(duration_ms / 1000)


def free_heap() -> int:
    return 0


def without_heap(_function: Callable[[], None]) -> bool | None:
    return None  # here every integer is an object


def utf8(text: str) -> bytes:
    return unicodedata.normalize("NFC", text).encode()
