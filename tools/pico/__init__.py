"""An emulated Raspberry Pi Pico that runs MicroPython's real rp2 port, with USB and littlefs."""
