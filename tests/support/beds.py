"""A board in a greenhouse. Its program stands behind the starter, and outlasts a reset."""

import json
import os
import sys
import textwrap
import threading

from grainlet_trial import PROGRAM, STARTER

from .needs import ROOT, program
from .site import STANDINS, Process, wait_for

RUNTIMES = ("micropython", "cpython", "circuitpython")
GREENHOUSE = """
import time, grainlet
node = grainlet.Node()
counter = node.sensor("n", "counter")
interval = node.setting("interval_s", 60, low=1, high=3600)
label = node.setting("label", "tomatoes")
lamp = node.setting("lamp", False)

@node.command("pump", seconds=(1, 600))
def pump(seconds=5):
    print("pumping", seconds)
    return {"litres": seconds / 2}

@node.command("echo")
def echo(**given):
    return given

@node.command("jam")
def jam():
    raise OSError("the valve is stuck")

@node.command("say", text=str)
def say(text):
    node.log(text)

@node.command("report")
def report():
    return [VERSION, interval.value, label.value, lamp.value]

VERSION = 1
# more
turns = 0
while True:
    turns += 1
    if turns % 50 == 0:
        counter.record(VERSION)
    node.poll()
    time.sleep(0.002)
"""


def greenhouse(more):
    """With some more lines before its loop."""
    return GREENHOUSE.replace("# more", textwrap.dedent(more))


class Bed:
    def __init__(self, site, name, link, source=GREENHOUSE, runtime="micropython", lacking=()):
        """`link` is as `Site.link` gives it."""
        self.site, self.name = site, name
        self._environment = dict(os.environ)
        folders = [str(ROOT / "firmware")]
        if runtime == "circuitpython":
            if link and link.startswith("serial:"):
                link, self._environment["STANDIN_PORT"] = "usb", link.removeprefix("serial:")
            folders.append(str(STANDINS / "circuitpython"))
            start = f"import as_circuitpython; as_circuitpython.run('main.py', {lacking!r})"
            self._command = [sys.executable, "-uB", "-c", start]
        elif runtime == "cpython":
            self._command = [sys.executable, "-uB", "main.py"]
        else:
            folders.append(".frozen")
            self._command = [program(runtime), "-X", "heapsize=2M", "main.py"]
        self._environment |= dict.fromkeys(("MICROPYPATH", "PYTHONPATH"), ":".join(folders))
        self.config = site.enrol(name, link)
        self.folder = self.config.parent
        if runtime == "circuitpython" and link != "usb":
            self.configure(wifi="shed", wifi_password="hunter22")
        (self.folder / "main.py").write_bytes(STARTER)
        (self.folder / PROGRAM).write_text(textwrap.dedent(source))
        self.lives = []
        self._switch = threading.Lock()
        self._is_on = False
        site.closing(self)

    @property
    def output(self):
        return "".join(life.output for life in self.lives)

    def configure(self, **settings):
        self.config.write_text(json.dumps(json.loads(self.config.read_text()) | settings))

    def power_on(self):
        self._is_on = True
        self._keeper = threading.Thread(target=self._live, daemon=True)
        self._keeper.start()
        return self

    def close(self):
        with self._switch:
            was_on, self._is_on = self._is_on, False
            for life in self.lives:
                life.kill()
        if was_on:
            self._keeper.join()
            print(self.output[-2000:])  # shown if the test fails

    def reset(self):
        self.close()
        self.power_on()

    def ready(self):
        """Once the gateway knows what it declares."""
        wait_for(lambda: self.shown()["commands"])
        return self

    def shown(self):
        return json.loads(self.site.cli("device", "show", self.name, "--json"))

    def call(self, *words):
        return json.loads(self.site.cli("device", "call", self.name, *words))

    def log(self):
        lines = self.site.cli("device", "log", self.name, "--json").splitlines()
        return [(line["kind"], line["text"]) for line in map(json.loads, lines)]

    def _live(self):
        while True:
            with self._switch:
                if not self._is_on:
                    return
                self.lives.append(Process(self._command, cwd=self.folder, env=self._environment))
            self.lives[-1].popen.wait()


def running(site, kind="embedded", source=GREENHOUSE, runtime="micropython", **options):
    """One bed, and its gateway."""
    link, listening = site.link(kind)
    bed = Bed(site, "bed", link, source, runtime, **options)
    bed.listening = listening
    bed.gateway = site.gateway(*listening)
    return bed.power_on()


def orders(site):
    """Each order's name and input, and what its results say."""
    grains = site.grains("--type", "tool")
    results = [grain for grain in grains if grain["tool_phase"] == "result"]
    return [
        (
            call["tool_name"],
            call["input"],
            *(one["content"] for one in results if one["tool_call_id"] == call["tool_call_id"]),
        )
        for call in grains
        if call["tool_phase"] == "call"
    ]
