"""The emulated Cortex-M has no timer module. The suite brings its own clock."""


def ticks_ms():
    return 0


def sleep_ms(_duration_ms):
    pass
