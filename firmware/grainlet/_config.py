"""The board's configuration file."""

import json
from binascii import unhexlify

from ._runtime import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_REQUIRED = ("version", "name", "device", "key", "key_number", "link")
_TEXTS = ("name", "link", "sha256", "user", "password", "pin", "ca", "wifi", "wifi_password")
_NUMBERS = ("version", "key_number", "ring", "ram_ms", "spool_kb", "baud")


def read_config(path: str, options: "dict[str, Any]") -> "dict[str, Any]":
    try:
        with open(path, "rb") as file:
            data = file.read(1024)  # a read takes all the heap that it asks for, in one piece
            if len(data) == 1024:
                data += file.read(7168)
    except OSError as error:
        raise OSError(error.errno, "cannot read " + path + ": `grainwire device add` writes it")
    try:
        found = json.loads(data[3:] if data[:3] == b"\xef\xbb\xbf" else data)
    except ValueError:
        found = None
    if not isinstance(found, dict):
        raise ValueError(path + " is not a JSON object in UTF-8")
    if isinstance(found.get("version"), int) and found["version"] > 1:
        raise ValueError(path + " was written for a newer grainlet: upgrade this one")
    config: dict[str, Any] = {"ring": 1024, "ram_ms": 60000, "sha256": "auto", "baud": 115200}
    config["updates"] = True
    config["spool_kb"] = 256 if system.SPOOL_BY_DEFAULT else 0
    config.update(found)
    config.update(options)
    for name in _REQUIRED:
        if name not in config:
            raise ValueError(path + " has no " + name)
    for name, value in config.items():
        if name in _NUMBERS:
            if type(value) is not int or not 0 <= value < 1 << 28:
                raise ValueError(path + ": " + name + " must be a whole number from 0 to 2**28")
        elif name in _TEXTS:
            if not isinstance(value, str):
                raise ValueError(path + ": " + name + " must be text")
        elif name == "updates":
            if type(value) is not bool:
                raise ValueError(path + ": updates must be true or false")
        elif name not in ("device", "key", "tx", "rx"):
            raise ValueError(path + ": " + name + " is not a setting")
    for name, length in (("device", 8), ("key", 32)):
        try:
            config[name] = unhexlify(config[name])
        except (ValueError, TypeError):
            config[name] = b""
        if len(config[name]) != length:
            raise ValueError(path + ": " + name + " is damaged")
    return config
