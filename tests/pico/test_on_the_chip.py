"""The main job on MicroPython's real rp2 port, on the emulated Pico, with the real commands."""

import itertools
import json
import os
import subprocess
import sys
import time
import urllib.request

import pytest
import serial

from processes import free_port
from support.beds import GREENHOUSE, greenhouse
from support.chip import new_pico
from support.needs import ROOT, program
from support.site import STANDINS, wait_for

EXAMPLES = ROOT / "boards/examples"
COUNTING = """import time, grainlet
node = grainlet.Node()
counter = node.sensor("n", "counter")
value = 0
while True:
    value += counter.record_scaled(value)
    node.poll()
    time.sleep(0.02)
"""
SLEEPING = """import grainlet
node = grainlet.Node()
node.sensor("n", "counter").record(1)
node.flush(30000)
node.deepsleep({})
"""


def flash(site, pico, *options, program=None):
    if isinstance(program, str):
        (site.path / "main.py").write_text(program)
        program = site.path / "main.py"
    return site.cli(
        "flash", "b", "--port", pico.usb, *options, *["--program", program] * bool(program)
    )


def readings(site, count):
    return wait_for(lambda: len(grains := site.grains()) >= count and grains, 90)


def device(site):
    return site.status()["devices"][0]


def of(grains, field):
    return [grain["context"][f"gw:{field}"] for grain in grains]


def assert_healthy(site):
    """`status` ends with its table: advice and what was dropped would stand around it."""
    lines = site.cli("status").splitlines()
    assert len(lines) == 5 and "online" in lines[-1] and "0 quarantined, 0 lost" in lines[1], lines


def test_flash_and_flash_again_beside_a_gateway_lose_nothing(site):
    pico = new_pico(site)
    output = flash(site, pico, program=COUNTING)
    assert "MicroPython 1.25.0 on Raspberry Pi Pico" in output and "a reading is stored" in output
    site.gateway("--serial", pico.usb)
    assert "keeping its key" in flash(site, pico)
    boots = itertools.groupby(site.grains(), lambda grain: grain["context"]["gw:boot"])
    first, second = ([int(grain["object"]) for grain in boot] for _, boot in boots)
    assert (first, second) == (list(range(len(first))), list(range(len(second))))
    assert_healthy(site)


@pytest.mark.parametrize(
    ("link", "said"), [("uart:7", "UART(7) doesn't exist"), ("mqtt://127.0.0.1:1", "socket")]
)
def test_a_link_that_the_board_has_not_got_changes_nothing(site, link, said):
    pico = new_pico(site)
    flash(site, pico, "--wait", 0)
    assert said in site.refusal("flash", "b", "--port", pico.usb, "--link", link)
    site.gateway("--serial", pico.usb)
    assert readings(site, 1)[0]["object"] == "27.0"
    assert device(site)["link"] == "usb"


def test_a_board_that_waited_for_its_gateway_draws_no_warning(site):
    pico = new_pico(site)
    garbage = "    junk = [bytearray(200) for _ in range(40)]\n"
    flash(site, pico, "--wait", 0, program=COUNTING + garbage)
    time.sleep(15)  # the hellos of two handshakes wait in its port, and overflow it
    site.gateway("--serial", pico.usb)
    readings(site, 1)
    wait_for(lambda: device(site)["health"]["backlog"] < 500)
    assert_healthy(site)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("machine.reset()", "software"), ("machine.WDT(timeout=100); time.sleep(9)", "watchdog")],
)
def test_only_a_watchdog_that_ran_out_is_called_one(site, ending, cause):
    pico = new_pico(site)
    once = f"import machine, time\nif machine.reset_cause() == machine.PWRON_RESET:\n    {ending}\n"
    site.gateway("--serial", pico.usb)
    flash(site, pico, program=once + COUNTING)
    assert device(site)["health"]["reset_cause"] == cause
    assert ("Its program hung" in site.cli("status")) == (cause == "watchdog")


def test_a_program_with_a_watchdog_can_be_flashed(site):
    pico = new_pico(site)
    guarded = "import machine\ndog = machine.WDT(timeout=2000)\n" + COUNTING + "    dog.feed()\n"
    flash(site, pico, program=guarded)
    assert "a reading is stored" in flash(site, pico) and pico.resets == 0


@pytest.mark.parametrize("link", ["usb", "uart:0"])
@pytest.mark.parametrize("example", ["ready", "gripper", "imu", "battery"])
def test_an_example(site, example, link):
    pico = new_pico(site)
    site.gateway("--serial", pico.usb, "--serial", pico.uart)
    driver = ["--module", STANDINS / "chip/lsm6dsox.py"] * (example == "imu")
    path = None if example == "ready" else EXAMPLES / f"{example}.py"
    flash(site, pico, "--link", link, *driver, program=path)
    if example == "ready":
        assert site.grains()[0]["object"] == "27.0"
    elif example == "gripper":
        assert {grain["object"] for grain in readings(site, 200)} - {"open"} == {"1.00", "holding"}
    elif example == "imu":
        grains = readings(site, 100)
        assert [grains[0]["context"][axis] for axis in "xyz"] == ["0.000", "-0.500", "1.000"]
        assert grains[0]["sync_group"] == grains[1]["sync_group"] != grains[2]["sync_group"]
    else:
        time.sleep(1)
        pico.skip_to_reset()
        grains = readings(site, 2)
        assert [grain["object"] for grain in grains] == ["3.300"] * 2
        assert of(grains, "seq") == ["0", "1"] and device(site)["uptime_ms"] > 300_000
        return  # five minutes have passed in seconds, which the gateway rightly doubts
    assert_healthy(site)


def test_a_sleep_lasts_its_duration_whatever_usb_does(site):
    pico = new_pico(site)
    gateway = site.gateway("--serial", pico.usb)
    flash(site, pico, program=SLEEPING.format(8000))
    moments = [time.time()]
    gateway.stop()
    for _ in range(5):  # each of these ends the port's own deep sleep
        with serial.Serial(pico.usb) as port:
            port.write(b"anything")
            time.sleep(0.2)
    assert pico.resets == 0
    site.gateway("--serial", pico.usb)
    for count in (1, 2):
        wait_for(lambda count=count: pico.resets == count)
        moments.append(time.time())
    grains = readings(site, 3)[:3]
    assert of(grains, "seq") == ["0", "1", "2"] and len(set(of(grains, "boot"))) == 1
    times = [grain["created_at"] / 1000 for grain in grains]
    assert all(later - earlier > 8 for earlier, later in itertools.pairwise(times))
    assert times[1:] == pytest.approx(moments[1:], abs=3)  # the host may be slow; it was minutes
    assert device(site)["health"]["reset_cause"] == "deep sleep"
    assert_healthy(site)


@pytest.mark.parametrize("waking", ["a power cut", "a watchdog", "flash"])
def test_a_sleep_that_is_cut_short_starts_a_new_boot_with_the_right_time(site, waking):
    pico = new_pico(site)
    site.gateway("--serial", pico.usb)
    source = SLEEPING.format(3_600_000)
    if waking == "a watchdog":
        source = source.replace("node.deep", "import machine; machine.WDT(timeout=3000)\nnode.deep")
    flash(site, pico, program=source)
    time.sleep(1)
    if waking == "a power cut":
        pico.cut_power()
        pico.power_on()
    elif waking == "flash":
        flash(site, pico)
    grains = readings(site, 2)[:2]
    assert of(grains, "seq") == ["0", "0"] and len(set(of(grains, "boot"))) == 2
    assert 0 < time.time() - grains[1]["created_at"] / 1000 < 60


@pytest.mark.parametrize("link", ["usb", "uart:0"])
def test_a_command_a_setting_and_a_crash(site, link):
    pico = new_pico(site)
    site.gateway("--serial", pico.usb, "--serial", pico.uart)
    crashing = "node.setting('interval_s', 60, low=1, high=3600).value == 13 and 1 / 0"
    flash(site, pico, "--link", link, program=greenhouse(crashing))
    assert json.loads(site.cli("device", "call", "b", "pump", "seconds=9")) == {"litres": 4.5}
    site.cli("device", "set", "b", "interval_s=13", "label=Grün")
    pico.cut_power()
    pico.power_on()
    wait_for(lambda: "ZeroDivisionError" in site.cli("device", "log", "b"))
    show = ("device", "show", "b", "--json")
    wait_for(lambda: json.loads(site.cli(*show))["is_stopped"])
    site.cli("device", "set", "b", "interval_s=14")
    wait_for(lambda: not json.loads(site.cli(*show))["is_stopped"])
    assert json.loads(site.cli("device", "call", "b", "report")) == [1, 14, "Grün", False]


def test_an_update_that_hangs_is_taken_back_and_the_next_one_runs(site):
    pico = new_pico(site)
    site.gateway("--serial", pico.usb)
    flash(site, pico, program=GREENHOUSE)
    new = site.path / "new.py"
    update = ("device", "update", "b", "--program", new, "--trial", 8)
    new.write_text(greenhouse("while True: pass"))
    assert "the board went back, since it hung" in site.run(*update).stderr
    new.write_text(greenhouse("VERSION = 2"))
    site.cli(*update)
    assert json.loads(site.cli("device", "call", "b", "report"))[0] == 2
    assert_healthy(site)


def test_the_demo_sets_up_a_pico_whose_readings_reach_the_page(site):
    program("pico")
    page = f"127.0.0.1:{free_port()}"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tools")}
    demo = site.start(
        sys.executable, "-m", "pico.demo", "--http", page, "--seconds", 150, env=environment
    )
    demo.expect("a reading is stored", 120)
    demo.expect(page + "/")

    def online():
        with urllib.request.urlopen(f"http://{page}/api/v1/devices") as answer:
            return '"online":true' in json.dumps(json.load(answer), separators=",:")

    wait_for(online)
    output = demo.stop()
    assert "27.0" in output and output.splitlines()[-2].startswith("pico    online"), output


def test_the_build_names_what_the_host_lacks(tmp_path):
    code = "import pico.build; pico.build.build()"
    environment = {"PATH": str(tmp_path), "PYTHONPATH": str(ROOT / "tools")}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"sudo apt install gcc g++ make cmake nodejs npm gcc-arm-none-eabi" in result.stderr
