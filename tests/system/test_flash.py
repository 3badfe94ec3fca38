"""`grainwire flash`, with the real mpremote and mpy-cross."""

import json
import os
import shutil
import struct
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from grainwire.links import usb
from grainwire.oms.errors import GrainwireError
from grainwire.provision import image, library, program
from grainwire.provision.repl import Repl
from grainwire.provision.target import Runtime
from support.certificates import signed
from support.console import Console
from support.site import STANDINS, wait_for

COUNTING = """import time, grainlet
node = grainlet.Node()
counter = node.sensor("n", "counter", subject="cafe\u0301")
value = 0
while True:
    value += counter.record_scaled(value)
    node.poll()
    time.sleep(0.02)
"""


@pytest.fixture
def counting(site):
    path = site.path / "counting.py"
    path.write_text(COUNTING, encoding="utf-8-sig", newline="\r\n")
    return path


@pytest.mark.parametrize(
    ("runtime", "own_dtls"), [("micropython", False), ("micropython-1.28", True)]
)
def test_from_a_bare_board_to_a_reading(site, runtime, own_dtls):
    board = Console(site, runtime)
    output = site.cli("flash", "boiler", "--port", board.port)
    assert "MicroPython 1.2" in output and "x64" in output and "a reading is stored" in output
    assert site.status()["stored"] >= 1
    modules = {name.removeprefix("lib/grainlet/").removesuffix(".mpy") for name in board.files()}
    assert {"_node", "_serial", "_mqtt", "_encode_viper", "main.py", "grainlet.json"} <= modules
    assert not modules & {"_encode", "_sha256_rp2350", "trial.json"}
    assert (b"Handshake" in (board.root / "lib/grainlet/_serial.mpy").read_bytes()) == own_dtls
    assert not any("python/" in name and "micro" not in name for name in modules)


def test_flashing_again_takes_the_port_from_the_gateway_and_loses_nothing(site, counting):
    """Field case: micropython/micropython 6846, 0x03 interrupts."""
    board = Console(site)
    gateway = site.gateway("--serial", board.port)
    site.cli("flash", "boiler", "--port", board.port, "--program", counting)
    config = (board.root / "grainlet.json").read_text()
    (board.root / "lib/grainlet/_gone.mpy").touch()
    output = site.cli("flash", "boiler", "--port", board.port, "--place", "cellar")
    assert "keeping its key" in output and "keeping the program" in output
    assert (board.root / "grainlet.json").read_text() == config
    assert "lib/grainlet/_gone.mpy" not in board.files()
    # The first boot's last readings may be committed late, and so have the new place too.
    wait_for(lambda: len({grain["context"]["gw:boot"] for grain in site.grains()}) == 2)
    grains = site.grains()
    assert grains[-1]["context"]["gw:place"] == "cellar"
    assert {grain["subject"] for grain in grains} == {"café"}
    values = [int(grain["object"]) for grain in grains]
    first_boot = len(values) - values[-1] - 1
    assert values == [*range(first_boot), *range(values[-1] + 1)] and first_boot > 0

    gateway.stop()
    mpremote = [sys.executable, "-m", "mpremote", "connect", board.port, "resume", "exec"]
    assert "ok   no allocation" in subprocess.check_output(
        [*mpremote, "grainlet.selftest()"], text=True
    )


def test_readings_in_ram_go_to_the_spool_before_an_upgrade(site, counting):
    board = Console(site)
    site.cli("flash", "boiler", "--port", board.port, "--program", counting, "--wait", 0)
    time.sleep(1)
    site.cli("flash", "boiler", "--port", board.port, "--wait", 0)
    site.gateway("--serial", board.port)
    wait_for(lambda: site.values().count(0) == 2)


def test_over_a_broker_with_no_gateway_running(site):
    board = Console(site)
    link = site.url.replace("mqtt", "mqtts")
    assert "`grainwire run`" in site.cli("flash", "boiler", "--port", board.port, "--link", link)
    assert site.status()["stored"] >= 1


def test_nothing_of_the_users_is_replaced_unasked(site, counting):
    board = Console(site)
    time.sleep(0.5)
    (board.root / "main.py").write_text("import time\nwhile True: time.sleep(1)\n")
    flash = ("--port", board.port, "--program", counting, "--wait", 0)
    assert "your own main.py" in site.refusal("flash", "boiler", *flash)
    assert board.files() == {"main.py"} and "no devices" in site.cli("device", "list")
    assert "does not use it yet" in site.cli("flash", "boiler", "--port", board.port)
    site.cli("flash", "boiler", *flash, "--overwrite")
    assert "sleep(1)" in (board.root / "main.py.bak").read_text()
    assert "enrolled as boiler" in site.refusal("flash", "kettle", *flash)
    counting.write_text(COUNTING + "# edited here\n")
    assert "writing the program" in site.cli("flash", "boiler", *flash)


def test_each_failure_names_its_step(site, counting):
    silent = site.cable().ends[0]
    assert "no port" in site.refusal("flash", "b", "--port", site.path / "ttyACM9")
    assert "no Python prompt" in site.refusal("flash", "b", "--port", silent)
    assert "is not a board" in site.refusal("flash", "b", "--port", silent, "--board", "uno")
    assert "neither a UF2" in site.refusal("flash", "b", "--port", silent, "--image", counting)
    counting.write_text("import grainlet\nwhile True\n")
    message = site.refusal("flash", "b", "--port", silent, "--program", counting)
    assert "checking the files failed" in message and "line 2" in message


def test_a_board_with_no_wifi_and_a_program_that_crashes(site, counting):
    board = Console(site)
    with_wifi = {"env": os.environ | {"GRAINWIRE_WIFI_PASSWORD": "x"}}
    assert "no Wi-Fi" in site.refusal(
        "flash", "b", "--port", board.port, "--wifi", "shed", **with_wifi
    )
    counting.write_text("import time, grainlet\ntime.sleep(1.5)\nimport bme999\n")
    message = site.refusal("flash", "b", "--port", board.port, "--program", counting, "--wait", 4)
    assert "waiting for the first reading failed" in message and "bme999" in message


def circuitpy(site, machine):
    drive = site.path / "CIRCUITPY"
    drive.mkdir()
    (drive / "boot_out.txt").write_text(
        f"Adafruit CircuitPython 9.2.8 on 2025-05-28; {machine}\r\n"
    )
    return drive


@pytest.mark.parametrize(
    ("machine", "has_room"), [("Feather ESP32-S3 with ESP32S3", False), ("Pico with rp2040", True)]
)
def test_the_second_port_is_taken_from_a_board_that_it_put_in_safe_mode(site, machine, has_room):
    drive = circuitpy(site, machine)
    released = "import usb_cdc\n\nusb_cdc.enable(console=True, data=True)\n"
    (drive / "boot.py").write_text(f"print('mine')\n\n{released}")
    site.cli("flash", "b", "--drive", drive, "--wait", 0)
    assert (drive / "boot.py").read_text() == "print('mine')\n\n" + released * has_room


def test_circuitpython_is_given_no_pin_that_it_cannot_use(site):
    drive = circuitpy(site, "Pico W with rp2040")
    pin = ("--link", "mqtts://127.0.0.1:1", "--pin", signed(site.path, "broker", by="Our CA")[0])
    assert "with --ca" in site.refusal("flash", "b", "--drive", drive, *pin)
    assert [path.name for path in drive.rglob("*") if path.is_file()] == ["boot_out.txt"]


def test_a_circuitpython_boards_two_ports_are_told_apart(monkeypatch):
    def port(number, vendor, board, interface):
        facts = {"vid": vendor, "pid": 1, "serial_number": board, "interface": interface}
        return SimpleNamespace(device=f"/dev/ttyACM{number}", **facts)

    ports = [port(0, 0x1209, "A", "CircuitPython CDC control"), port(1, 0x2886, "B", None)]
    ports += [port(2, 0x1209, "A", "CircuitPython CDC2 control"), port(3, 0x1234, "C", None)]
    monkeypatch.setattr(usb.list_ports, "comports", lambda: ports)
    assert usb.console_ports() == ["/dev/ttyACM0", "/dev/ttyACM1"]
    for named in ("/dev/ttyACM0", "/dev/ttyACM2"):
        assert usb.console_and_data(named) == ("/dev/ttyACM0", "/dev/ttyACM2")
    assert usb.console_and_data("/dev/ttyACM1") == ("/dev/ttyACM1", None)


@pytest.mark.parametrize(
    ("ssid", "password", "wait", "said"),
    [
        ("shed", "hunter23", 0, "wrong Wi-Fi password for shed"),
        ("barn", "hunter22", 9, "no Wi-Fi network named barn"),
    ],
)
def test_wifi_is_tried_before_anything_is_changed(site, ssid, password, wait, said):
    board = Console(site)
    (board.root / "lib").mkdir()
    shutil.copy(STANDINS / "chip/network.py", board.root / "lib")

    def flash(run, ssid, password, wait):
        options = ("--port", board.port, "--wifi", ssid, "--link", site.url, "--wait", wait)
        return run("flash", "b", *options, env=os.environ | {"GRAINWIRE_WIFI_PASSWORD": password})

    assert "a reading is stored" in flash(site.cli, "shed", "hunter22", 45)
    before = {name: (board.root / name).read_bytes() for name in board.files()}
    assert said in flash(site.refusal, ssid, password, wait)
    assert before.items() <= {(name, (board.root / name).read_bytes()) for name in board.files()}
    stored = site.status()["stored"]
    site.gateway()
    wait_for(lambda: site.status()["stored"] > stored)


def test_a_circuitpython_drive(site, monkeypatch):
    drive = circuitpy(site, "Raspberry Pi Pico W with rp2040")
    (drive / "code.py").write_text('print("Hello World!")\n')
    (drive / "boot.py").write_text("print('mine')")
    for _ in range(2):
        assert "CircuitPython 9.2.8" in site.cli("flash", "b", "--drive", drive, "--wait", 0)
    assert (drive / "boot.py").read_text() == "print('mine')"
    ends = site.cable().ends
    site.gateway("--serial", ends[0], "--listen", f"127.0.0.1:{site.port}")
    source = (
        "import sys, as_circuitpython; sys.path.insert(0, 'lib'); as_circuitpython.run('code.py')"
    )
    options = {"preamble": False, "env": {"STANDIN_PORT": ends[1]}}
    site.board(drive / "grainlet.json", source, "cpython", ["circuitpython"], **options)
    assert wait_for(site.grains)[0]["object"] == "31.5"

    monkeypatch.setenv("GRAINWIRE_WIFI_PASSWORD", "hunter22")
    site.cli("flash", "b", "--drive", drive, "--wait", 0, "--wifi", "shed", "--link", site.url)
    config = json.loads((drive / "grainlet.json").read_text())
    assert (config["link"], config["wifi"], config["key_number"]) == (site.url, "shed", 1)


def test_a_circuitpython_drive_that_is_not_mounted_is_asked_for(site):
    board = Console(site)
    (board.root / "lib").mkdir()
    (board.root / "lib/storage.py").write_text(
        "class Mount:\n    readonly = True\n"
        "def getmount(path):\n    return Mount\n"
        "def remount(path, readonly):\n"
        "    raise RuntimeError('Cannot remount path when visible via USB.')\n"
    )
    with closing(Repl(board.port)) as repl:
        repl.interrupt()
        with pytest.raises(GrainwireError, match="CIRCUITPY drive, which is not mounted"):
            repl.make_writable()


def test_a_uf2_image_goes_to_the_bootloaders_drive(tmp_path):
    uf2 = tmp_path / "micropython.uf2"
    uf2.write_bytes(b"UF2\nWQ]\x9e" + bytes(504))
    with pytest.raises(GrainwireError, match="BOOTSEL"):
        image.write_image(uf2, None, tmp_path)
    (tmp_path / "INFO_UF2.TXT").touch()
    image.write_image(uf2, None, tmp_path)
    assert (tmp_path / "firmware.uf2").read_bytes() == uf2.read_bytes()


@pytest.mark.parametrize(("chip", "offset"), [(0, 0x1000), (9, 0), (5, 0)])
def test_an_esp_image_goes_through_the_real_esptool(tmp_path, capfd, chip, offset):
    data = bytearray(b"\xe9" + bytes(0x9000))
    data[12] = chip
    path = tmp_path / "micropython.bin"
    path.write_bytes(data)
    with pytest.raises(GrainwireError, match="app-bin"):
        image.write_image(path, "unused", None)
    data[0x8000 - offset : 0x8002 - offset] = b"\xaa\x50"
    path.write_bytes(data)
    assert image._esp_offset(path, bytes(data)) == offset
    with pytest.raises(GrainwireError, match="esptool failed"):
        image.write_image(path, os.devnull, None)
    with pytest.raises(GrainwireError, match="esptool failed"):
        image._esptool(os.devnull, "watchdog-reset", "write-flash", 0, path, "0x200000", path)
    assert capfd.readouterr().out.count("Could not open") == 2  # so it accepted the command lines


@pytest.mark.parametrize("has_partition", [True, False])
@pytest.mark.parametrize(
    ("start", "kept"),
    [
        (b"\x01\0\0\0\xf0\x0f\xff\xf7littlefs", True),
        (bytes(4096) + b"\x02\0\0\0\xf0\x0f\xff\xf7littlefs", True),
        (b"\xeb\xfe\x90MSDOS5.0".ljust(54) + b"FAT".ljust(456) + b"\x55\xaa", True),
        (b"what other firmware has left here", False),
    ],
    ids=["littlefs", "littlefs's second block", "FAT", "neither"],
)
def test_an_esp_image_erases_only_what_is_no_file_system(
    tmp_path, monkeypatch, has_partition, start, kept
):
    monkeypatch.setenv("PYTHONPATH", str(STANDINS / "esptool"))
    partitions = [(0x9000, 0x6000, b"nvs"), (0x10000, 0x1F0000, b"factory")]
    partitions += [(0x200000, 0x200000, b"vfs")] * has_partition
    table = b"".join(struct.pack("<2s2xII16s4x", b"\xaa\x50", *one) for one in partitions)
    firmware = b"\xe9".ljust(0x7000, b"\0") + table.ljust(0x2000, b"\xff")
    (tmp_path / "micropython.bin").write_bytes(firmware)
    files = start.ljust(0x4000, b"x")
    (tmp_path / "chip").write_bytes(bytes(0x200000) + files)
    image.write_image(tmp_path / "micropython.bin", str(tmp_path / "chip"), None)
    flash = (tmp_path / "chip").read_bytes()
    assert flash[0x1000:].startswith(firmware)
    assert flash[0x200000:] == (files if kept else b"\xff" * 0x2000 + files[0x2000:])


@pytest.mark.parametrize(
    ("machine", "platform", "mpy", "folder", "march"),
    [
        ("Raspberry Pi Pico with RP2040", "rp2", 4870, "pico", "armv6m"),
        ("Raspberry Pi Pico 2 W with RP2350", "rp2", 7942, "pico", "armv7emsp"),
        ("Generic ESP32 module with ESP32", "esp32", 11014, "esp32", "xtensawin"),
        ("Generic ESP32S3 module with ESP32-S3", "esp32", 11014, "esp32-s3", "xtensawin"),
        ("ESP32C3 module with ESP32C3", "esp32", 12038, "esp32-c3", "rv32imc"),
        ("ESP32C3 module with ESP32C3", "esp32", 774, "esp32-c3", None),
    ],
)
def test_each_chip_gets_its_own_build(machine, platform, mpy, folder, march):
    runtime = Runtime("micropython", (1, 25, 0), machine, platform, mpy)
    assert (program.board_folder(runtime, None).name, library.architecture(runtime)) == (
        folder,
        march,
    )
    files = library.build(runtime)
    assert ("_sha256_rp2350.mpy" in files) == ("RP2350" in machine)
    assert ("_encode.mpy" in files) == (march is None) and "_serial.mpy" in files
