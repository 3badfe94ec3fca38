"""Trying another Wi-Fi network, link or key.

The configuration is replaced only once the gateway has answered on the new link. So a reset in the
middle, like a failure, leaves the board on the old one.
"""

import os
from binascii import hexlify, unhexlify
from struct import pack

from ._frames import TRYING_LINK
from ._kept import discard, read_record, write_record
from ._runtime import borrow, const, load, own, system
from ._sha256 import derive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._orders import Orders

_CHANGEABLE = "wifi wifi_password link key key_number user password pin ca"
_LEAVING_MS = const(300)  # for the reply, on the old link
# It gives up after both of these, since a program that seldom polls is slow to connect.
_PATIENCE_MS = const(15000)
_FAILURES = const(2)


class Task:
    def __init__(self, orders: "Orders") -> None:
        self._orders = orders
        self._session = orders.session
        self._path, self._keywords, self._nonce = orders.node._origin
        self._request = self._failure = ""
        self._new: dict[str, Any] | None = None  # the configuration on trial
        self._old: dict[str, Any] = {}
        self._old_link: Any = None  # while the new one is in use
        self._since = self._failures = 0

    def ask(self, request: str, changes: "dict[str, Any]") -> str:
        """The gateway asks again until the answer is no longer `trying`."""
        if self._new:
            return "trying"
        if request == self._request and self._failure:
            raise ValueError(self._failure)
        for name in changes:
            if name not in _CHANGEABLE.split():
                raise ValueError(name + " cannot be changed over the link")
            if name in self._keywords:
                raise ValueError("the program gives " + name + " to Node, which overrides this")
        old = read_record(self._path)
        new = _changed(old, changes)
        if new == old:
            return "done"
        try:
            write_record(self._path + ".next", new)
        except OSError as error:
            raise ValueError("the board cannot write to its flash: " + str(error))
        read_config = borrow("_config").read_config
        self._old = read_config(self._path, self._keywords)
        self._old["key"] = self._session._frames.key
        self._new = read_config(self._path + ".next", self._keywords)
        self._request = request
        self._failure = ""
        self._since = self._orders.uptime()
        return "trying"

    def step(self) -> None:
        if not self._new:
            return
        session = self._session
        waited_ms = self._orders.uptime() - self._since
        try:
            if not self._old_link:
                if waited_ms >= _LEAVING_MS:
                    self._old_link = session._link
                    self._failures = session.reconnects + _FAILURES
                    self._use(self._new, self._old, None)
                    session._frames.flags |= TRYING_LINK
            elif session.heard_at >= self._since:
                os.rename(self._path + ".next", self._path)
                self._end()
            elif waited_ms >= _PATIENCE_MS and session.reconnects >= self._failures:
                raise OSError((session.error() or "no answer").replace("link: ", ""))
        except (OSError, ValueError, ImportError, MemoryError) as error:
            self._failure = "the board went back to its old link: " + (str(error) or repr(error))
            self._use(self._old, self._new, self._old_link)
            discard(self._path + ".next")
            self._end()

    def before_sleep(self) -> None:
        if self._request:
            while self._new:
                self._orders.node.poll()
                system.sleep_ms(10)
            self._orders.node.flush()

    def _end(self) -> None:
        self._session.drop_frame()
        self._session._frames.flags &= ~TRYING_LINK
        self._new = self._old_link = None
        self._orders.announce()

    def _use(self, config: "dict[str, Any]", before: "dict[str, Any]", link: "Any") -> None:
        """With a `link`, this is the way back, which cannot fail."""
        session = self._session
        session.close()
        self._since = self._orders.uptime() + 1
        nonce = derive(config["key"], self._nonce + pack(">Q", self._since))[:12]
        if config["link"] == before["link"] and config["link"][:4] != "mqtt":
            session._link.use_key(config, nonce)  # type: ignore[attr-defined]
        else:
            session._link = link or self._orders.node._make_link(config, nonce)
        session._frames.use_key(config["key"])
        self._orders.use_key(config["key"])
        session.retry_now()
        network = (config.get("wifi"), config.get("wifi_password", ""))
        if network[0] and network != (before.get("wifi"), before.get("wifi_password", "")):
            try:
                load(own("wifi")).Wifi(*network).join(True)
            except OSError:
                pass  # the link tries again, and says why it cannot
            except ImportError:
                if not link:
                    raise ValueError("this board has no Wi-Fi")


def _changed(old: "dict[str, Any]", changes: "dict[str, Any]") -> "dict[str, Any]":
    """None removes a setting. The password for the gateway's own broker follows the key."""
    new = dict(old)
    if old.get("password") == _login(old):
        del new["password"]
    new.update(changes)
    new = {name: value for name, value in new.items() if value is not None}
    if "user" in new and "password" not in new:
        new["password"] = _login(new)
    return new


def _login(config: "dict[str, Any]") -> str:
    return hexlify(derive(unhexlify(config["key"]), b"grainlet login")[:16]).decode()
