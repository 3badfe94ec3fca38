"""The pins that the examples use on: ESP32-S3."""

import machine

I2C_BUS, SDA, SCL = 0, 8, 9
FORCE, BATTERY = 4, 5
TIMER = 0


def analog(pin: int) -> machine.ADC:
    return machine.ADC(machine.Pin(pin), atten=machine.ADC.ATTN_11DB)


def millivolts(adc: machine.ADC) -> int:
    return adc.read_uv() // 1000
