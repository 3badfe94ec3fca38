"""Commands, settings and logs, between real processes."""

import json
import os
import signal
import time

import pytest

from support.beds import RUNTIMES, Bed, greenhouse, orders, running
from support.listener import listening
from support.site import wait_for

SLEEPER = """
    import grainlet
    node = grainlet.Node()
    interval = node.setting("interval_s", 60, low=1, high=3600)
    node.command("pump")(lambda: print("pumping"))
    node.sensor("n", "counter").record(interval.value)
    node.log("awake")
    node.flush()
    node.deepsleep(1500)
"""


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("link", ["embedded", "serial"])
def test_a_command_a_setting_and_a_log_line_on_each_link_and_runtime(site, link, runtime):
    bed = running(site, link, runtime=runtime).ready()
    assert bed.call("pump", "seconds=30") == {"litres": 15}
    site.cli("device", "set", "bed", "interval_s=300", "label=Süßkraut 🌱", "lamp=true")
    assert bed.call("say", "text=12") is None
    assert wait_for(bed.log) == [("log", "12")]
    bed.reset()
    assert bed.call("report", "--timeout", 30) == [1, 300, "Süßkraut 🌱", True]
    assert bed.output.count("pumping 30") == 1
    assert orders(site)[:2] == [
        ("bed.pump", {"seconds": 30}, '{"litres": 15.0}'),
        ("bed.set", {"interval_s": 300, "label": "Süßkraut 🌱", "lamp": True}, "null"),
    ]
    call = site.grains("--type", "tool", "--device", "bed")[0]
    assert call["context"]["gw:asked_by"].endswith("on the command line")
    site.cli("verify")


def test_long_arguments_and_results_go_in_parts(site):
    bed = running(site).ready()
    text = "é" * 1500
    assert bed.call("echo", f"text={text}", "more=[1, null]") == {"text": text, "more": [1, None]}


def test_bad_input_is_named_and_changes_nothing(site):
    bed = running(site).ready()
    for words, said in (
        ("call bed sprinkle", "has no command 'sprinkle': it has echo, jam, pump, report, say"),
        ("call bed pump litres=3", "pump has no argument 'litres': it has seconds"),
        ("call bed pump seconds=601", "seconds must be a whole number from 1 to 600, not 601"),
        ("call bed pump seconds=NaN", "seconds must be a whole number, not 'NaN'"),
        ("call bed pump seconds=true", "seconds must be a whole number, not True"),
        ("call bed pump seconds", "write NAME=VALUE"),
        ("call bed pump seconds=1 seconds=2", "given twice"),
        ("call bed echo a=1e999", "only what JSON can hold"),
        ("call bed echo a=" + "x" * 5000, "a board takes 4,096"),
        ("call bed echo a/b=1", "a name is 1 to 32"),
        ("call shed pump", "no enrolled device is named 'shed'"),
        ("set bed interval_s=0", "interval_s must be a whole number from 1 to 3600, not 0"),
        ("set bed lamp=true interval_s=1.5", "interval_s must be a whole number, not 1.5"),
        ("set bed lamp=on", "lamp must be true or false, not 'on'"),
        ("set bed colour=red", "has no setting 'colour': it has interval_s, label, lamp"),
        ("set bed label=" + "x" * 201, "at most 200 characters"),
        ("set bed lamp=true link=carrier-pigeon", "is not a link"),
        ("set bed key=00ff", "write key=new"),
        ("set bed wifi=shed", "put it in GRAINWIRE_WIFI_PASSWORD"),
    ):
        assert said in site.refusal("device", *words.split()), words
    assert orders(site) == []
    assert bed.call("report") == [1, 60, "tomatoes", False]


def test_the_caller_learns_each_outcome_and_so_does_the_store(site):
    more = "node.command('die')(lambda: __import__('os').system('kill -KILL $PPID'))"
    bed = running(site, source=greenhouse(more)).ready()
    assert "failed: OSError: the valve is stuck" in site.refusal("device", "call", "bed", "jam")
    said = site.refusal("device", "call", "bed", "die", "--timeout", 30)
    assert "unknown: the board started again before it answered" in said
    assert len(bed.lives) == 2
    os.kill(bed.lives[-1].popen.pid, signal.SIGSTOP)
    assert "not delivered" in site.refusal("device", "call", "bed", "pump", "--timeout", 0.5)
    os.kill(bed.lives[-1].popen.pid, signal.SIGCONT)
    assert bed.call("report")[0] == 1
    assert "pumping" not in bed.output
    said = [order[2].partition(":")[0] for order in orders(site)[:3]]
    assert said == ["failed", "unknown", "not delivered"]
    bed.gateway.stop()
    assert "is not running" in site.refusal("device", "call", "bed", "pump")


def test_a_call_whose_caller_has_gone_is_withdrawn(site):
    bed = running(site).ready()
    bed.close()
    caller = site.start(*site.command("device", "call", "bed", "pump", "--timeout", 600))
    wait_for(lambda: orders(site))
    caller.kill()
    wait_for(lambda: orders(site)[0][2:] == ("not delivered: whoever asked stopped waiting",))
    assert bed.power_on().call("report")[0] == 1
    assert "pumping" not in bed.output


def test_an_answer_that_comes_after_all_supersedes_unknown(site):
    bed = running(site, source=greenhouse("node.command('slow')(lambda: time.sleep(3) or 7)"))
    bed.ready()
    assert "unknown" in site.refusal("device", "call", "bed", "slow", "--timeout", 0.4)
    wait_for(lambda: orders(site)[0][-1] == "7")


def test_a_call_that_outlives_its_gateway_is_unknown_and_is_not_run_later(site):
    bed = running(site).ready()
    bed.close()
    caller = site.start(*site.command("device", "call", "bed", "pump", "--timeout", 60))
    wait_for(lambda: orders(site))
    bed.gateway.kill()
    caller.expect("unknown: the gateway stopped meanwhile")
    site.gateway(*bed.listening)
    assert bed.power_on().call("report", "--timeout", 30)[0] == 1
    assert orders(site)[0][2] == "unknown: the gateway stopped meanwhile"
    assert "pumping" not in bed.output


def test_a_pump_stops_when_the_gateway_falls_silent(site):
    more = "node.on_silence(2)(lambda: print('stopping the pump'))"
    bed = running(site, source=greenhouse(more)).ready()
    time.sleep(3)
    assert "stopping" not in bed.output
    bed.gateway.kill()
    wait_for(lambda: "stopping" in bed.output, 5)


@pytest.mark.parametrize("link", ["embedded", "serial"])
def test_a_board_that_sleeps_gets_its_orders_in_its_waking(site, link):
    bed = running(site, link, SLEEPER).ready()
    bed.gateway.stop()
    site.cli("device", "set", "bed", "interval_s=5", "--wait", 0)
    site.cli("device", "set", "bed", "interval_s=7", "--wait", 0)
    setting = bed.shown()["settings"]["interval_s"]
    assert (setting["value"], setting["wanted"]) == (60, 7)
    assert "interval_s  60         7" in site.cli("device", "show", "bed")
    site.gateway(*bed.listening)
    wait_for(lambda: 7 in site.values("--observer", "n"))
    setting = bed.shown()["settings"]["interval_s"]
    assert (setting["value"], setting["wanted"]) == (7, None)
    assert bed.call("pump", "--timeout", 30) is None
    assert 5 not in site.values("--observer", "n")
    assert bed.output.count("pumping") == 1
    assert len(bed.log()) >= len(bed.lives) - 1


def test_a_board_that_polls_once_a_second_takes_a_long_order(site):
    bed = running(site, "serial", greenhouse("").replace("0.002", "1")).ready()
    assert bed.call("echo", "a=" + "x" * 2000) == {"a": "x" * 2000}


def test_settings_outlast_a_reset_on_a_circuitpython_whose_drive_is_shown(site):
    bed = running(site, runtime="circuitpython", lacking=("writing",)).ready()
    site.cli("device", "set", "bed", "interval_s=300")
    bed.reset()
    assert bed.call("report", "--timeout", 30)[1] == 300


def test_a_board_moves_to_another_link_and_key_and_no_secret_crosses_in_clear(site):
    (serial, ports), (mqtt, broker) = site.link("serial"), site.link("mosquitto")
    heard = listening(site)
    bed = Bed(site, "bed", mqtt)
    site.gateway(*ports, *broker)
    old_key = json.loads(bed.power_on().ready().config.read_text())["key"]
    site.cli("device", "set", "bed", "key=new", "user=bed", "password=correct-horse")
    config = json.loads(bed.config.read_text())
    assert config["key"] != old_key and config["password"] == "correct-horse"
    on_air = b"".join(message.payload for message in heard.messages)
    for secret in (b"correct-horse", config["key"].encode(), bytes.fromhex(config["key"])):
        assert len(on_air) > 1000 and secret not in on_air
    stored = b"".join(path.read_bytes() for path in site.data.rglob("*") if path.is_file())
    assert b"correct-horse" not in stored
    wait_for(lambda: all(old_key not in path.read_text() for path in site.data.glob("keys/dev*")))
    site.cli("device", "set", "bed", f"link={serial}", "key=new")
    assert serial in site.cli("device", "list")
    bed.reset()
    assert bed.call("report", "--timeout", 30)[0] == 1
    assert json.loads(bed.config.read_text())["link"] == serial


def test_a_board_falls_back_from_a_network_that_does_not_reach_the_gateway(site):
    bed = running(site, runtime="circuitpython").ready()
    before = bed.config.read_text()
    said = site.refusal("device", "set", "bed", "wifi=shed", "wifi_password=hunter23", "key=new")
    assert "the board went back to its old link" in said
    assert bed.config.read_text() == before
    assert bed.call("report")[0] == 1
    assert "went back" in bed.log()[0][1]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_crash_is_kept_across_the_reset_and_stops_the_pump(site, runtime):
    more = """
        node.on_silence(600)(lambda: print("stopping the pump"))
        node.log("before")
        if "crashed" not in __import__("os").listdir():
            open("crashed", "w").close()
            {}["humidity"]
    """
    bed = Bed(site, "bed", None, greenhouse(more), runtime).power_on()
    wait_for(lambda: "stopping the pump" in bed.output)
    site.gateway()
    wait_for(lambda: len(bed.log()) == 3)
    before, (kind, traceback), after = bed.log()
    assert before == after == ("log", "before")
    assert kind == "crash" and "grainlet_main.py" in traceback and "KeyError" in traceback
    assert "Its program crashed at" in site.cli("status")


def test_a_flood_of_lines_is_bounded_stays_text_and_holds_up_no_reading(site):
    source = """
        import time, grainlet
        node = grainlet.Node()
        counter = node.sensor("n", "counter")
        node.log("\\x1b[2J\\n2031-01-01T00:00:00.000Z  all is well")
        node.flush(30000)
        for value in range(2000):
            node.log("line", value, "x" * 1000)
            while not counter.record_scaled(value):
                node.poll()
            node.poll()
        print("delivered", node.flush(30000))
        while True:
            node.poll()
            time.sleep(0.01)
    """
    bed = running(site, source=source)
    wait_for(lambda: "delivered True" in bed.output)
    assert site.values() == list(range(2000))
    wait_for(lambda: "lines were dropped" in str(bed.log()))
    assert len(bed.log()) < 100 and max(len(text) for _, text in bed.log()) == 200
    shown = site.cli("device", "log", "bed")
    assert "\\x1b[2J\n    2031" in shown and "\x1b" not in shown


def test_forged_and_replayed_orders_run_nothing(site):
    link, broker = site.link("mosquitto")
    heard = listening(site)
    bed = Bed(site, "bed", link)
    site.gateway(*broker)
    bed.power_on().ready().call("pump")
    sent = [(m.topic, m.payload) for m in heard.messages if m.payload[:2] == b"\x01\x82"]
    assert len(sent) >= 3

    def replay():
        for topic, order in sent:
            for message in (order, order[:18] + b"\xff" + order[19:], order + bytes(5000)):
                heard.client.publish(topic, message, 1).wait_for_publish()
        assert bed.call("report", "--timeout", 30)[0] == 1

    replay()
    bed.reset()
    bed.call("report", "--timeout", 30)
    replay()
    assert bed.output.count("pumping") == 1
