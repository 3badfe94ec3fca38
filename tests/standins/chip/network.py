"""The access point `shed` is in range while there is no file named `no-wifi`."""

import os
import sys

STA_IF = 0
_ESP32 = sys.platform == "esp32"
STAT_CONNECTING, STAT_NO_AP_FOUND, STAT_WRONG_PASSWORD = (1001, 201, 202) if _ESP32 else (1, -2, -3)
_HANDSHAKE_TIMEOUT = 15  # which has no name in the module


class WLAN:
    powered = _active = _joining = _gives_up = False
    _polls = 0
    _login = None

    def __init__(self, interface):
        assert interface == STA_IF

    def active(self, is_active):
        WLAN._active = is_active
        WLAN.powered = is_active or (WLAN.powered and not _ESP32)

    if _ESP32:

        def config(self, *, reconnects):
            WLAN._gives_up = reconnects >= 0

    else:

        def deinit(self):
            WLAN.powered = False

    def connect(self, ssid, key):
        if WLAN._joining or not WLAN._active:
            raise OSError("Wifi Internal State Error")
        WLAN._joining = True
        WLAN._login = (ssid, key)
        WLAN._polls = 0

    def disconnect(self):
        WLAN._joining = False

    def _in_range(self):
        return WLAN._login[0] == "shed" and "no-wifi" not in os.listdir(".")

    def isconnected(self):
        WLAN._polls += 1
        right = WLAN._joining and WLAN._login[1] == "hunter22"
        return right and WLAN._polls > 3 and self._in_range()

    def status(self):
        if not WLAN._joining or WLAN._polls <= 3:
            return STAT_CONNECTING
        if not self._in_range():
            return STAT_NO_AP_FOUND
        if _ESP32:
            return _HANDSHAKE_TIMEOUT if WLAN._gives_up else STAT_CONNECTING
        return STAT_WRONG_PASSWORD
