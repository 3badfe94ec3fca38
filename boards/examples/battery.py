"""A battery node: wake, record, deliver or spool, and sleep for five minutes."""

import board_pins

import grainlet

node = grainlet.Node("grainlet.json")
battery = node.sensor("battery", "voltage", unit="V", decimals=3)

# The pin sees half of the battery's voltage.
battery.record_scaled(2 * board_pins.millivolts(board_pins.analog(board_pins.BATTERY)))

node.flush(8000)  # long enough to join Wi-Fi; with no gateway the reading goes to the spool
node.deepsleep(300_000)  # the program starts again from the top
