"""Joining a Wi-Fi network on CircuitPython, which blocks, up to a timeout."""

import wifi

_JOIN_S = 8
# An ESP32 mostly learns of a wrong password by a handshake that times out, in one of two ways.
_WRONG_PASSWORD = ("Authentication failure", "Unknown failure 15", "Unknown failure 204")


class Wifi:
    def __init__(self, name: str, password: str) -> None:
        self._name = name
        self._password = password
        self._trouble: str | None = None

    def join(self, afresh: bool = False) -> None:
        if afresh:
            wifi.radio.stop_station()
        try:
            if not self.joined():
                wifi.radio.connect(self._name, self._password, timeout=_JOIN_S)
        except (ConnectionError, ValueError) as error:
            said = str(error)
            if said in _WRONG_PASSWORD or "password" in said:  # or it has a length that none has
                self._trouble = "wrong Wi-Fi password for " + self._name
            elif "ssid" in said:
                self._trouble = "no Wi-Fi network named " + self._name + " is in range"
            else:
                self._trouble = "cannot join the Wi-Fi network " + self._name + ": " + said
            raise OSError(self._trouble)

    def joined(self) -> bool:
        return wifi.radio.connected

    def trouble(self) -> str | None:
        return None if self.joined() else self._trouble
