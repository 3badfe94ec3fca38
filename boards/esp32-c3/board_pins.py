"""The pins that the examples use on: ESP32-C3."""

import machine

I2C_BUS, SDA, SCL = 0, 6, 7
FORCE, BATTERY = 0, 1
TIMER = 0


def analog(pin: int) -> machine.ADC:
    return machine.ADC(machine.Pin(pin), atten=machine.ADC.ATTN_11DB)


def millivolts(adc: machine.ADC) -> int:
    return adc.read_uv() // 1000
