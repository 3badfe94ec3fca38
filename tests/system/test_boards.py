"""Ready programs, examples and runtimes' own modules on stand-ins, against a real gateway.

A plain Pico's are in `tests/pico`, on its real firmware.
"""

import json
import shutil
import time

import pytest

from support.certificates import signed
from support.needs import ROOT
from support.site import counting, wait_for

BOARDS = ROOT / "boards"
PLATFORMS = {"pico": "rp2", "esp32": "esp32", "esp32-s3": "esp32", "esp32-c3": "esp32"}


@pytest.fixture(autouse=True)
def _wifi_password(monkeypatch):
    monkeypatch.setenv("GRAINWIRE_WIFI_PASSWORD", "hunter22")


def set_up(site, link):
    """Returns the board's configuration, and its environment."""
    if link in ("wifi", "tls"):
        url, options = site.link("tls" if link == "tls" else "embedded")
        site.gateway(*options)
        return site.enrol("b", url, "--wifi", "shed"), {}
    ends = site.cable().ends
    site.gateway("--serial", ends[0])
    return site.enrol("b", link), {"STANDIN_PORT": ends[1]}


def on_chip(site, config, board, path, env=None):
    shutil.copy(BOARDS / board / "board_pins.py", config.parent)
    source = f"import as_chip; as_chip.run({PLATFORMS[board]!r}, {str(path)!r})"
    return site.board(config, source, standins=["chip"], preamble=False, env=env or {})


def on_circuitpython(site, config, path, env, lacking=()):
    source = f"import as_circuitpython; as_circuitpython.run({str(path)!r}, {lacking!r})"
    return site.board(config, source, "cpython", ["circuitpython"], preamble=False, env=env)


def readings(site, board, count=1):
    def enough():
        assert board.popen.poll() is None, board.finish()
        grains = site.grains()
        return len(grains) >= count and grains

    return wait_for(enough)


def written(config, source):
    path = config.with_name("code.py")
    opening = (
        'import time, grainlet\nnode = grainlet.Node()\ncounter = node.sensor("n", "counter")\n'
    )
    path.write_text(opening + "if True:" + source)
    return path


@pytest.mark.parametrize(
    ("board", "link", "value"),
    [
        ("pico", "wifi", "27.0"),
        ("esp32", "tls", "40.0"),
        ("esp32-s3", "wifi", "40"),
        ("esp32-c3", "uart:1", "40"),
    ],
)
def test_a_ready_program(site, board, link, value):
    config, env = set_up(site, link)
    running = on_chip(site, config, board, BOARDS / board / "main.py", env)
    assert readings(site, running)[0]["object"] == value
    health = site.status()["devices"][0]["health"]
    assert health["reset_cause"] == "power on"
    assert health["sha256"] == ("hashlib" if board == "pico" else "hashlib-hardware")


def test_wifi_that_comes_late(site):
    config, _ = set_up(site, "wifi")
    config.with_name("no-wifi").touch()
    board = on_chip(site, config, "esp32", written(config, counting(5)))
    time.sleep(1)
    assert site.status()["devices"][0]["seen_ms"] is None
    config.with_name("no-wifi").unlink()
    board.finish()
    assert site.values() == list(range(5))


@pytest.mark.parametrize("board", ["pico", "esp32", "circuitpython"])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"wifi_password": "hunter23"}, "wrong Wi-Fi password for shed"),
        ({"wifi_password": "short"}, "wrong Wi-Fi password for shed"),
        ({"wifi": "barn"}, "no Wi-Fi network named barn is in range"),
    ],
)
def test_trouble_with_wifi_is_named(site, board, change, said):
    config = site.enrol("b", site.url, "--wifi", "shed")
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    path = written(
        config, "\n  node.flush(0)\n  for _ in range(9): node.poll()\n  print(node.status())"
    )
    if board == "circuitpython":
        assert f"link: {said}" in on_circuitpython(site, config, path, {}).finish()
    else:
        assert f"link: {said}" in on_chip(site, config, board, path).finish()


@pytest.mark.parametrize("prints", [False, True])
def test_an_esp32s_console_takes_long_frames_in_pieces(site, prints):
    ends = site.cable().ends
    site.gateway("--serial", ends[0])
    config = site.enrol("b", "usb")
    source = f"""
        import sys
        write, longest = sys.stdout.write, [0]
        def measured(data, offset, size):
            longest[0] = max(longest[0], size)
            return write(data, offset, size)
        sys.stdout.write = measured
        for value in range(900):
            counter.record_scaled(value)
        while node.pending:
            node.poll()
            if {prints}:
                write(b"21.5 C\\n", 0, 7)
        print("longest write:", longest[0])
    """
    board = on_chip(site, config, "esp32", written(config, source), {"STANDIN_CONSOLE": ends[1]})
    assert "longest write: 160" in board.finish()
    assert site.values() == list(range(900))


def test_the_imu_example(site):
    config, _ = set_up(site, "wifi")
    grains = readings(site, on_chip(site, config, "esp32-s3", BOARDS / "examples/imu.py"), 4)
    assert [grains[0]["context"][axis] for axis in "xyz"] == ["0.000", "-0.500", "1.000"]
    assert grains[0]["sync_group"] == grains[1]["sync_group"] != grains[2]["sync_group"]
    assert (grains[1]["frame_id"], grains[1]["context"]["x"]) == ("base_link", "1.25")


@pytest.mark.parametrize("board", ["pico", "esp32"])
def test_the_gripper_example_records_from_an_interrupt(site, board):
    config, _ = set_up(site, "wifi")
    running = on_chip(site, config, board, BOARDS / "examples/gripper.py")
    values = {grain["object"] for grain in readings(site, running, 50)}
    assert values - {"open"} == {"1.00", "holding"} and running.output == ""


@pytest.mark.parametrize("board", ["pico", "esp32-c3"])
def test_the_battery_example_keeps_its_boot_across_sleep(site, board):
    config, _ = set_up(site, "wifi")
    for _ in range(3):
        on_chip(site, config, board, BOARDS / "examples/battery.py").finish()
    grains = sorted(site.grains(), key=lambda grain: grain["context"]["gw:seq"])
    assert [(g["object"], g["context"]["gw:seq"]) for g in grains] == [("3.300", n) for n in "012"]
    assert len({grain["context"]["gw:boot"] for grain in grains}) == 1
    assert 600_000 < site.status()["devices"][0]["uptime_ms"] < 660_000
    # Woken early by a pin, or after a power cut, it cannot know the time that has passed.
    config.with_name("pressed").touch() if board != "pico" else config.with_name("asleep").unlink()
    on_chip(site, config, board, BOARDS / "examples/battery.py").finish()
    assert site.status()["devices"][0]["restarts"] == 1


@pytest.mark.parametrize("link", ["usb", "uart:0", "wifi", "tls"])
def test_circuitpython_on_each_link(site, link):
    config, env = set_up(site, link)
    on_circuitpython(site, config, written(config, counting(100, pause_s=0.01)), env).finish()
    assert site.values() == list(range(100))
    health = site.status()["devices"][0]["health"]
    assert (health["sha256"], health["reset_cause"], health["free_heap"]) == (
        "bytecode",
        "brownout",
        123456,
    )


@pytest.mark.parametrize(("lacking", "value"), [((), "31.5"), (("temperature",), "123456")])
def test_circuitpythons_ready_program(site, lacking, value):
    config, env = set_up(site, "usb")
    board = on_circuitpython(site, config, BOARDS / "circuitpython/main.py", env, lacking)
    assert readings(site, board)[0]["object"] == value


@pytest.mark.parametrize(("link", "lacking"), [("usb", ()), ("wifi", ("alarm",))])
def test_circuitpython_that_cannot_sleep_waits_and_reloads(site, link, lacking):
    config, env = set_up(site, link)
    moments = []
    for value in range(2):
        source = f"\n  counter.record_scaled({value})\n  print(time.time())"
        source += "\n  assert node.flush(30000)\n  node.deepsleep(1000)"
        moments.append(
            float(on_circuitpython(site, config, written(config, source), env, lacking).finish())
        )
        assert config.with_name("reloaded").exists()
    grains = site.grains()
    assert [grain["context"]["gw:seq"] for grain in grains] == ["0", "1"]
    apart_s = (grains[1]["created_at"] - grains[0]["created_at"]) / 1000
    assert apart_s == pytest.approx(moments[1] - moments[0], abs=0.5)


@pytest.mark.parametrize(
    ("link", "lacking", "said"), [("usb", "aesio", "use Wi-Fi"), ("usb", "usb_cdc", "no usb_cdc")]
)
def test_what_a_small_circuitpython_lacks_is_named(site, link, lacking, said):
    config, env = site.enrol("b", link), {"STANDIN_PORT": site.cable().ends[1]}
    assert on_circuitpython(site, config, written(config, " pass"), env, (lacking,)).expect(said)


@pytest.mark.parametrize("self_signed", [True, False])
def test_circuitpython_pins_a_certificate_of_any_name_if_it_is_self_signed(site, self_signed):
    certificate, key = signed(site.path, "broker.example", by=None if self_signed else "Our CA")
    site.mosquitto("allow_anonymous true", f"certfile {certificate}", f"keyfile {key}")
    config = site.enrol(
        "b", site.url.replace("mqtt", "mqtts"), "--wifi", "shed", "--pin", certificate
    )
    name = "node._session._link._stream._name"
    source = f"\n  node.poll()\n  print('error:', node.status()['error'], {name})"
    board = on_circuitpython(site, config, written(config, source), {})
    assert board.expect("error: None broker.example" if self_signed else "give its ca instead")


@pytest.mark.parametrize("spool", [False, True])
def test_circuitpython_spools_only_when_asked_and_sleeps(site, spool):
    """Field case: adafruit/circuitpython 7065, a cut wipes the drive."""
    config = site.enrol("b", site.url, "--wifi", "shed")
    if spool:
        config.write_text(json.dumps(json.loads(config.read_text()) | {"spool_kb": 64}))
    source = "\n  counter.record_scaled(0)\n  node.flush(100)\n  node.deepsleep(10)"
    on_circuitpython(site, config, written(config, source), {}).finish()
    assert config.with_name("grainlet.spool").exists() == spool
    site.gateway()
    on_circuitpython(site, config, written(config, counting(1, first=1)), {}).finish()
    assert (site.values(), site.status()["lost"]) == (([0, 1], 0) if spool else ([1], 1))


def test_the_bme280_example_with_the_real_blinka_and_driver(site):
    site.gateway()
    source = f"""
        import board, bme280_chip, runpy
        board.I2C = bme280_chip.Bus
        runpy.run_path({str(BOARDS / "examples/bme280.py")!r})
    """
    env = {"BLINKA_OS_AGNOSTIC": "1"}
    board = site.board(site.enrol("pi"), source, "cpython", [""], preamble=False, env=env)
    found = {grain["observer_type"]: grain["object"] for grain in readings(site, board, 3)}
    assert (found["temperature"], found["pressure"]) == ("25.08", "1006.53")


@pytest.mark.parametrize(("folder", "runtime"), [("linux", "cpython"), ("generic", "micropython")])
def test_the_ready_programs_that_need_no_chip(site, folder, runtime):
    site.gateway()
    board = site.board(
        site.enrol("b"), (BOARDS / folder / "main.py").read_text(), runtime, preamble=False
    )
    assert float(readings(site, board)[0]["object"]) >= 0


@pytest.mark.parametrize("runtime", ["micropython", "micropython-32", "cpython"])
def test_the_self_test(site, runtime):
    config = site.path / "none.json"
    output = site.board(
        config, "import grainlet; assert grainlet.selftest()", runtime, preamble=False
    ).finish()
    assert output.count("ok  ") == (3 if runtime == "cpython" else 4) and output.count(" us: ") == 4
