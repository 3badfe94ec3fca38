"""The Pico as the host sees it: ports that come and go, a flash chip, and a power switch."""

import json
import os
import signal
import subprocess
import threading
import tty
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from mpremote.transport_serial import SerialTransport

from grainwire.provision import library
from grainwire.provision.repl import Repl
from grainwire.provision.target import Runtime

from .build import BUILT, EMULATOR

FLASH_BYTES = 2 << 20
RUNTIME = Runtime("micropython", (1, 25, 0), "Raspberry Pi Pico with RP2040", "rp2", 0x1306)
_USB_PORTS = ("usb", "usb-data")  # only CircuitPython has the second


def library_files(runtime: Runtime = RUNTIME) -> dict[str, bytes]:
    """What `flash` puts in a Pico's `lib`."""
    files = {f"grainlet/{name}": code for name, code in library.build(runtime).items()}
    return {f"lib/{name}": code for name, code in (files | library.starters(runtime)).items()}


class Pico:
    """Its ports are the ptys `usb` and `uart`. At any reset `usb` goes away, and comes back.

    `image` is what its flash holds at first: by default, MicroPython and no files. Unless it is
    `paced`, its clock runs ahead of the host's wherever it can. A `journal` gets a line of JSON for
    each erase and write, with the watchdog's first scratch register as `mark`.
    """

    def __init__(
        self,
        folder: Path,
        image: bytes | None = None,
        *,
        paced: bool = True,
        quick: bool = True,
        journal: Path | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.usb, self.uart = str(folder / "usb"), str(folder / "uart")
        self.resets = 0
        self._folder = folder
        self._flash = folder / "flash.bin"
        image = image or (BUILT / "firmware.bin").read_bytes()
        self._flash.write_bytes(image.ljust(FLASH_BYTES, b"\xff"))
        self._settings = {"built": str(BUILT), "flash": str(self._flash), "paced": paced}
        self._settings |= {"quick": quick, "journal": journal and str(journal)}
        self._uart = self._plug("uart")
        self._switch = threading.Lock()
        self.power_on()

    def power_on(self) -> None:
        self._powered = True
        self._begin_life({})
        self._lives = threading.Thread(target=self._follow_resets, daemon=True)
        self._lives.start()

    def cut_power(self) -> None:
        with self._switch:
            self._powered = False
            self._chip.kill()
        self._lives.join()

    def close(self) -> None:
        self.cut_power()
        os.close(self._uart)

    def skip_to_reset(self) -> None:
        """Let its clock race until its next reset, as through a long sleep."""
        self._chip.send_signal(signal.SIGUSR2)

    def image(self) -> bytes:
        return self._flash.read_bytes()

    def write(self, files: Mapping[str, bytes]) -> None:
        """Stop its program, and copy files to it."""
        with closing(Repl(self.usb)) as repl:
            repl.interrupt()
            for path, data in files.items():
                repl.write(path, data)

    def run(self, code: str, timeout_s: float = 150) -> str:
        """Stop its program, and return what the code prints in a fresh interpreter."""
        with closing(SerialTransport(self.usb)) as prompt:
            prompt.enter_raw_repl(timeout_overall=30)
            output, error = prompt.exec_raw(code, timeout=timeout_s)
        return bytes(output + error).decode(errors="replace").replace("\r\n", "\n")

    def _plug(self, name: str) -> int:
        master, slave = os.openpty()
        tty.setraw(slave)
        (self._folder / name).unlink(missing_ok=True)
        (self._folder / name).symlink_to(os.ttyname(slave))
        os.close(slave)
        os.set_blocking(master, False)
        return master

    def _begin_life(self, carried: Mapping[str, object]) -> None:
        self._ports = {name: self._plug(name) for name in _USB_PORTS}
        ptys = [self._uart, *self._ports.values()]
        settings = json.dumps({**self._settings, **carried, "ptys": ptys})
        self._chip = subprocess.Popen(
            ["node", EMULATOR / "main.mjs", settings],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=ptys,
            start_new_session=True,  # Ctrl-C is for whoever owns it
        )

    def _follow_resets(self) -> None:
        while True:
            with self._chip as chip:
                carried = chip.stdout and chip.stdout.read()
            for name, master in self._ports.items():
                (self._folder / name).unlink()
                os.close(master)
            with self._switch:
                if not (carried and self._powered):
                    return
                self._begin_life(json.loads(carried))
                self.resets += 1
