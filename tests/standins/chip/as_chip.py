"""`as_chip.run(platform, path)` runs a program as if on that chip."""

import sys


class _Implementation:
    name = "micropython"
    _machine = "a stand-in"


class _Sys:
    implementation = _Implementation

    def __getattr__(self, name):
        return getattr(sys, name)


def run(platform, path):
    _Sys.platform = platform
    sys.modules["sys"] = _Sys()
    with open(path) as file:
        exec(file.read(), {"__name__": "__main__"})
