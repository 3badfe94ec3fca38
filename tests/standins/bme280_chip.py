"""A BME280 at the far end of Blinka's I2C, with the example values of Bosch's BMP280 datasheet."""

import struct


class Bus:
    def __init__(self):
        self._registers = registers = bytearray(256)
        registers[0xD0] = 0x60
        trimming = (27504, 26435, -1000, 36477, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000)
        struct.pack_into("<HhhHhhhhhhhh", registers, 0x88, *trimming)
        registers[0xA1] = 75
        struct.pack_into("<hBbBbb", registers, 0xE1, 362, 0, 19, 0x29, 3, 30)
        registers[0xF7:0xFF] = bytes.fromhex("655ac07eed006e00")
        self._at = 0

    def try_lock(self):
        return True

    def unlock(self):
        pass

    def writeto(self, address, buffer, *, start=0, end=None):
        assert address == 0x77
        self._at = buffer[start] if buffer[start:end] else self._at

    def readfrom_into(self, address, buffer, *, start=0, end=None):
        end = len(buffer) if end is None else end
        buffer[start:end] = self._registers[self._at : self._at + end - start]
