"""MicroPython: ESP32, RP2 and the Unix port."""
