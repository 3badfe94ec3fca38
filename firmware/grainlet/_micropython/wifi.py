"""Joining a Wi-Fi network on MicroPython."""

import network

from .._runtime import const, system

# An ESP32 mostly learns of a wrong password by a handshake that times out, in one of two ways.
_HANDSHAKE_TIMEOUTS = (15, 204)
_RETRIES = const(2)


class Wifi:
    def __init__(self, name: str, password: str) -> None:
        self._name = name
        self._password = password
        self._radio = network.WLAN(network.STA_IF)

    def join(self, afresh: bool = False) -> None:
        radio = self._radio
        radio.active(True)
        if afresh or not radio.isconnected():
            radio.disconnect()  # an ESP32 refuses to connect while it is still trying
            if system.ESP32:  # left to try for ever, it only ever says that it is connecting
                radio.config(reconnects=_RETRIES)
            radio.connect(self._name, self._password)

    def joined(self) -> bool:
        return self._radio.isconnected()

    def trouble(self) -> str | None:
        if self.joined():
            return None
        status = self._radio.status()
        if status == getattr(network, "STAT_WRONG_PASSWORD", None) or status in _HANDSHAKE_TIMEOUTS:
            return "wrong Wi-Fi password for " + self._name
        if status == getattr(network, "STAT_NO_AP_FOUND", None):
            return "no Wi-Fi network named " + self._name + " is in range"
        return None
