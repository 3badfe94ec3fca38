"""Real processes killed, frozen and unplugged."""

import os
import random
import resource
import signal
import socket
import sqlite3
import time

import psutil
import pytest

from support.site import counting, number_after, wait_for

UNTIL_TOLD = """
    import os
    value = 0
    while "stop" not in os.listdir("."):
        value += counter.record_scaled(value)
        node.poll()
        time.sleep(0.002)
    assert node.flush(60000), node.status()
    print("recorded", value)
"""


def told_to_stop(config, board):
    config.with_name("stop").touch()
    return list(range(number_after("recorded", board.finish())))


def progress(site, device=0):
    before = site.status()["devices"][device]["stored"]
    wait_for(lambda: site.status()["devices"][device]["stored"] > before, 60)


@pytest.mark.parametrize(
    ("kind", "runtime"),
    [("embedded", "micropython"), ("serial", "micropython"), ("serial", "cpython")],
)
def test_either_end_starts_first_and_restarts_alone(site, kind, runtime):
    """Field case: micro_ros_arduino 1812."""
    link, options = site.link(kind)
    config = site.enrol("boiler", link)
    board = site.board(config, UNTIL_TOLD, runtime)
    time.sleep(0.5)
    gateway = site.gateway(*options)
    for _ in range(2):
        progress(site)
        gateway.kill()
        gateway = site.gateway(*options)
    recorded = told_to_stop(config, board)
    site.board(config, counting(5, first=len(recorded)), runtime).finish()
    assert site.values() == list(range(len(recorded) + 5))
    assert site.status()["devices"][0]["restarts"] == 1
    site.cli("verify")


def test_the_broker_comes_late_and_is_killed(site):
    gateway = site.gateway("--broker", site.url, ready=False)
    config = site.enrol("boiler")
    board = site.board(config, UNTIL_TOLD)
    gateway.expect("trying again")
    broker = site.mosquitto()
    gateway.expect("ready")
    progress(site)
    broker.kill()
    site.mosquitto()
    assert told_to_stop(config, board) == site.values()


@pytest.mark.parametrize("trouble", ["locked", "disk"])
def test_a_store_in_trouble_says_so_and_loses_nothing(site, trouble):
    gateway = site.gateway()
    config = site.enrol("boiler")
    board = site.board(config, UNTIL_TOLD)
    progress(site)
    holder = sqlite3.connect(site.data / "grainwire.db", isolation_level=None)
    unlimited = resource.prlimit(gateway.popen.pid, resource.RLIMIT_FSIZE)
    if trouble == "locked":
        holder.execute("BEGIN IMMEDIATE")
    else:
        resource.prlimit(gateway.popen.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    assert trouble in wait_for(lambda: site.status()["gateway"]["trouble"])
    wait_for(config.with_name("grainlet.spool").exists)
    holder.close()
    resource.prlimit(gateway.popen.pid, resource.RLIMIT_FSIZE, unlimited)
    assert told_to_stop(config, board) == site.values()
    assert site.status()["gateway"]["trouble"] is None and site.cli("verify")


def test_a_device_that_floods_the_embedded_broker_starves_nobody(site):
    gateway = site.gateway()
    flood = """
        link = node._session._link
        while not node.connected:
            node.poll()
        print("flooding")
        while True:
            link.receive()
            if link.ready():
                link.send(bytearray(1000), 1000)
    """
    memory = psutil.Process(gateway.popen.pid).memory_info
    before = memory().rss
    site.board(site.enrol("broken"), flood).expect("flooding")
    site.board(site.enrol("boiler"), counting(2000, pause_s=0.002)).finish()
    assert site.values() == list(range(2000)) and memory().rss - before < 20 << 20


def test_a_frozen_gateway_does_not_misdate_what_waited_in_its_socket(site):
    gateway = site.gateway(*site.link("mosquitto")[1])
    gateway.popen.send_signal(signal.SIGSTOP)
    source = """
        counter.record_scaled(int(time.time() * 1000))
        print("recorded")
        assert node.flush(60000)
        while not node.time():
            node.poll()
        for _ in range(100):
            node.poll()
            time.sleep(0.01)
    """
    board = site.board(site.enrol("boiler"), source)
    board.expect("recorded")
    time.sleep(4.5)
    gateway.popen.send_signal(signal.SIGCONT)
    board.finish()
    (grain,) = wait_for(site.grains)
    assert abs(grain["created_at"] - int(grain["object"])) < 2000


@pytest.mark.parametrize("said", [b"", b"\x20\x02\x00\x00\x90\x03\x00\x01\x00\x30\x7f\x00"])
def test_a_broker_that_goes_silent(site, said):
    """Field case: micropython-lib 103. A poll that waited for it would never end."""
    config = site.enrol("boiler")
    with socket.create_server(("127.0.0.1", site.port)) as mock:
        board = site.board(config, UNTIL_TOLD)
        mock.settimeout(30)
        connection, _ = mock.accept()
        connection.sendall(said)
    with connection:
        site.gateway()
        progress(site)
    recorded = told_to_stop(config, board)
    assert recorded == site.values() and len(recorded) > 500


@pytest.mark.parametrize("runtime", ["micropython", "cpython"])
def test_a_serial_port_that_takes_nothing_blocks_no_poll(site, runtime):
    master, slave = os.openpty()
    os.set_blocking(slave, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(slave, bytes(999))
    source = "counter.record_scaled(1)\nprint(node.flush(1500), node.pending)"
    board = site.board(site.enrol("boiler", f"serial:{os.ttyname(slave)}"), source, runtime)
    assert board.finish(20) == "False 1\n"
    os.close(master)
    os.close(slave)


def test_a_board_killed_in_an_outage_delivers_its_spool(site):
    config = site.enrol("boiler")
    source = """
        for value in range(3000):
            while not counter.record_scaled(value):
                node.poll()
            node.poll()
        print("flushed", node.flush(100))
        time.sleep(60)
    """
    board = site.board(config, source)
    assert "False" in board.expect("flushed")
    board.kill()
    site.gateway()
    site.board(
        config, counting(1, first=3000).replace("counter.record", 'node.sensor("m", "t").record')
    ).finish()
    assert site.values() == list(range(3001))
    assert site.grains()[0]["context"]["gw:clock"] == "unknown"


def test_an_overflow_shows_as_a_gap_of_the_right_size(site):
    config = site.enrol("boiler")
    source = """
        node = grainlet.Node(spool_kb=16)
        counter = node.sensor("n", "counter")
        for value in range(9000):
            while not counter.record_scaled(value):
                node.poll()
        print("recorded")
        assert node.flush(60000)
    """
    board = site.board(config, source)
    board.expect("recorded")
    site.gateway()
    board.finish()
    lost = site.status()["lost"]
    assert lost > 0 and site.values() == list(range(lost, 9000))
    assert f"boiler lost {lost} readings" in site.cli("status")


def test_a_key_is_rotated_with_readings_in_the_spool(site):
    link, options = site.link("serial")
    config = site.enrol("boiler", link)
    site.board(config, "counter.record_scaled(0)\nnode.close()").finish()
    old = config.read_text()
    site.gateway(*options)
    site.cli("device", "rotate", "boiler", "--config", config)
    site.board(config, counting(1, first=1)).finish()
    config.write_text(old)
    site.board(config, "counter.record_scaled(2)\nassert not node.flush(1500)").finish()
    assert site.values() == [0, 1]


@pytest.mark.parametrize("runtime", ["micropython", "micropython-1.28"])
def test_a_cable_that_drops_and_garbles_bytes(site, runtime):
    """Field case: micropython 17236. Bytes go missing from acks, frames and the handshake."""
    chance, carried = random.Random(1), {}

    def carry(end, data):
        at, carried[end] = chance.randrange(len(data)), carried.get(end, 0) + 1
        is_hit = carried[end] in (6, 9) or chance.random() < 0.12  # a short run may have no chance
        return data[:at] + chance.randbytes(1) + data[at + 40 :] if is_hit else data

    ends = site.cable(carry).ends
    site.gateway("--serial", ends[0])
    site.board(site.enrol("boiler", f"serial:{ends[1]}"), counting(3000), runtime).finish()
    assert site.values() == list(range(3000))
    assert site.status()["rejected"]["noise on a serial port"]


def test_nothing_crosses_the_cable_in_clear(site):
    seen = []
    ends = site.cable(lambda _end, data: seen.append(data) or data).ends
    site.gateway("--serial", ends[0])
    site.board(site.enrol("boiler", f"serial:{ends[1]}"), counting(3)).finish()
    assert seen and b"observation" not in b"".join(seen) and site.values() == [0, 1, 2]


def test_ports_vanish_return_under_other_names_and_swap(site):
    """Field cases: optolink-splitter 236, klipper 299."""

    def plug(name, port):
        cable = site.cable()
        for path, end in zip(
            (site.path / port, site.path / f"{name}-wire"), cable.ends, strict=True
        ):
            path.unlink(missing_ok=True)
            path.symlink_to(end)
        return cable

    names = ("left", "right")
    configs = [site.enrol(name, f"serial:{site.path}/{name}-wire") for name in names]
    gateway = site.gateway("--serial", f"{site.path}/tty*")
    boards = [site.board(config, UNTIL_TOLD) for config in configs]
    cables = []
    for ports in (("ttyUSB0", "ttyUSB1"), ("ttyUSB2", "ttyUSB0"), ("ttyUSB0", "ttyUSB2")):
        for path in [*site.path.glob("tty*"), *site.path.glob("*-wire")]:
            path.unlink()
        for cable in cables:
            cable.close()
        cables = list(map(plug, names, ports))
        for index in range(2):
            progress(site, index)
    for name, config, board in zip(names, configs, boards, strict=True):
        assert told_to_stop(config, board) == site.values("--device", name)
    handles = [os.readlink(entry) for entry in os.scandir(f"/proc/{gateway.popen.pid}/fd")]
    assert sum("/pts/" in handle for handle in handles) == 2


def test_a_board_that_resets_and_prints_on_the_port_that_it_sends_on(site):
    """Field cases: nanoframework 1018, pyserial 729, micropython 6846."""
    ends = site.cable().ends
    gateway = site.gateway("--serial", ends[0])
    config = site.enrol("boiler", "usb")
    console = os.open(ends[1], os.O_RDWR | os.O_NOCTTY)
    source = """
        for value in range(%d, %d):
            counter.record_scaled(value)
            print("reading", value)
            assert node.flush(30000)
    """
    for first in (0, 20):
        os.write(console, b"\xff\x00\xfeets Jun  8 2016\r\nrst:0x1 (POWERON_RESET)\r\n")
        site.board(
            config, source % (first, first + 20), stdin=console, stdout=console, stderr=-1
        ).finish()
    os.write(console, b"Traceback (most recent call last):\r\nOSError\r\n")
    gateway.expect("prints: Traceback")
    os.close(console)
    assert site.values() == list(range(40)) and site.status()["devices"][0]["restarts"] == 1
    assert "prints: reading 39" in gateway.output and gateway.output.count("listening on") == 1
