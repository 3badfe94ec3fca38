"""The access point is in range while there is no file named `no-wifi`."""

import os

STA_IF = 0


class WLAN:
    _active = _joining = False
    _polls = 0

    def __init__(self, interface):
        assert interface == STA_IF

    def active(self, is_active):
        WLAN._active = is_active

    def connect(self, ssid, key):
        if WLAN._joining or not WLAN._active:
            raise OSError("Wifi Internal State Error")
        WLAN._joining = (ssid, key) == ("shed", "hunter2")
        WLAN._polls = 0

    def disconnect(self):
        WLAN._joining = False

    def isconnected(self):
        WLAN._polls += 1
        return WLAN._joining and WLAN._polls > 3 and "no-wifi" not in os.listdir(".")
