"""`grainwire flash`, with the real mpremote and mpy-cross."""

import json
import os
import subprocess
import sys
import time

import pytest

from grainwire.oms.errors import GrainwireError
from grainwire.provision import image, library, program
from grainwire.provision.target import Runtime
from support.console import Console
from support.site import wait_for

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
    ("runtime", "dtls"), [("micropython", "_micropython/mbedtls"), ("micropython-1.28", "_dtls")]
)
def test_from_a_bare_board_to_a_reading(site, runtime, dtls):
    board = Console(site, runtime)
    output = site.cli("flash", "boiler", "--port", board.port)
    assert "MicroPython 1.2" in output and "x64" in output and "a reading is stored" in output
    assert site.status()["stored"] >= 1
    modules = {name.removeprefix("lib/grainlet/").removesuffix(".mpy") for name in board.files()}
    assert {"_node", "_encode_viper", dtls, "main.py", "grainlet.json"} <= modules
    assert (
        len(modules & {"_micropython/mbedtls", "_dtls", "_mqtt", "_encode", "_sha256_rp2350"}) == 1
    )
    assert not any("python/system" in name and "micro" not in name for name in modules)


def test_flashing_again_takes_the_port_from_the_gateway_and_loses_nothing(site, counting):
    board = Console(site)
    gateway = site.gateway("--serial", board.port)
    site.cli("flash", "boiler", "--port", board.port, "--program", counting)
    config = (board.root / "grainlet.json").read_text()
    (board.root / "lib/grainlet/_gone.mpy").touch()
    output = site.cli("flash", "boiler", "--port", board.port, "--place", "cellar")
    assert "keeping its key" in output and "keeping main.py" in output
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
    assert site.status()["stored"] >= 1 and "lib/grainlet/_serial.mpy" not in board.files()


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
    assert "writing main.py" in site.cli("flash", "boiler", *flash)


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


def test_a_circuitpython_drive(site, monkeypatch):
    drive = site.path / "CIRCUITPY"
    drive.mkdir()
    banner = "Adafruit CircuitPython 9.2.8 on 2025-05-28; Raspberry Pi Pico W with rp2040\r\n"
    (drive / "boot_out.txt").write_text(banner)
    (drive / "code.py").write_text('print("Hello World!")\n')
    (drive / "boot.py").write_text("print('mine')")
    for _ in range(2):
        assert "CircuitPython 9.2.8" in site.cli("flash", "b", "--drive", drive, "--wait", 0)
    boot = (drive / "boot.py").read_text()
    assert boot.startswith("print('mine')\n") and boot.count("data=True") == 1
    ends = site.cable().ends
    site.gateway("--serial", ends[0], "--listen", f"127.0.0.1:{site.port}")
    source = (
        "import sys, as_circuitpython; sys.path.insert(0, 'lib'); as_circuitpython.run('code.py')"
    )
    options = {"preamble": False, "env": {"STANDIN_PORT": ends[1]}}
    site.board(drive / "grainlet.json", source, "cpython", ["circuitpython"], **options)
    assert wait_for(site.grains)[0]["object"] == "31.5"

    monkeypatch.setenv("GRAINWIRE_WIFI_PASSWORD", "hunter2")
    site.cli("flash", "b", "--drive", drive, "--wait", 0, "--wifi", "shed", "--link", site.url)
    config = json.loads((drive / "grainlet.json").read_text())
    assert (config["link"], config["wifi"], config["key_number"]) == (site.url, "shed", 1)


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
    assert image._esp_offset(path) == offset
    with pytest.raises(GrainwireError, match="esptool failed"):
        image.write_image(path, os.devnull, None)
    assert "Could not open" in capfd.readouterr().out  # so it accepted the command line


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
    files = library.build(runtime, "usb")
    assert ("_sha256_rp2350.mpy" in files) == ("RP2350" in machine)
    assert ("_encode.mpy" in files) == (march is None) and "_dtls.mpy" in files
