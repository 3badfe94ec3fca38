"""The pins that the examples use on: Raspberry Pi Pico, Pico W, Pico 2 and Pico 2 W."""

import machine

I2C_BUS, SDA, SCL = 0, 4, 5
FORCE, BATTERY = 26, 27
TIMER = -1


def analog(pin: int) -> machine.ADC:
    return machine.ADC(machine.Pin(pin))


def millivolts(adc: machine.ADC) -> int:
    return adc.read_u16() * 3300 >> 16
