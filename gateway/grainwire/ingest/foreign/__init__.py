"""Other makers' devices. They send no grains, so the gateway makes grains of what they do send.

Each has the tag `made:gateway`, and one for its time: `time:device` (from 2022 on, and at most five
minutes ahead), `time:arrival`, or `time:retained` (when the gateway subscribed). Its `gw:clock` is
`estimated`, unless the device's own time agrees with the arrival within 5 s. A retained message
counts only if it differs from the last retained one and the last four others on its topic, even
across a restart.
"""
