"""A gateway, brokers, cables and boards as real processes, on loopback, in one scratch folder."""

import contextlib
import json
import os
import queue
import re
import subprocess
import sys
import textwrap
import threading
import time

from grainwire.demo.cable import Cable
from processes import free_port, listens

from .needs import ROOT, program

STANDINS = ROOT / "tests" / "standins"


def wait_for(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Process:
    def __init__(self, command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.popen = subprocess.Popen(list(map(str, command)), **(pipes | options))
        self.output = ""
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.popen.stdout or self.popen.stderr:
            self.output += line.decode(errors="replace")
            self._lines.put(line.decode(errors="replace"))
        self._lines.put(None)

    def expect(self, words, timeout=60):
        """The next line that holds the words."""
        deadline = time.monotonic() + timeout
        with contextlib.suppress(queue.Empty):
            while (
                line := self._lines.get(timeout=max(0, deadline - time.monotonic()))
            ) is not None:
                if words in line:
                    return line
        raise AssertionError(f"{words!r} was never printed:\n{self.output[-3000:]}")

    def finish(self, timeout=120):
        code = self.popen.wait(timeout)
        self._reader.join(5)
        assert code == 0, self.output[-3000:]
        return self.output

    def stop(self):
        self.popen.terminate()
        return self.finish(20)

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        self._reader.join(2)  # its output ends once its children have gone too


class Site:
    def __init__(self, path):
        self.path = path
        self.data = path / "data"
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._cleanup = contextlib.ExitStack()

    def close(self):
        self._cleanup.close()

    def closing(self, thing):
        return self._cleanup.enter_context(contextlib.closing(thing))

    def start(self, *command, **options):
        process = Process(command, **options)
        self._cleanup.callback(lambda: print(process.output[-2000:]))  # shown if the test fails
        self._cleanup.callback(process.kill)
        return process

    def command(self, *arguments):
        return [sys.executable, "-m", "grainwire", *map(str, arguments), "--data", str(self.data)]

    def run(self, *arguments, **options):
        return subprocess.run(
            self.command(*arguments),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=self.path,
            **({"text": True} | options),
        )

    def cli(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, *arguments, **options):
        """The one line that a failing command prints."""
        result = self.run(*arguments, **options)
        assert result.returncode != 0
        assert len(result.stderr.splitlines()) == 1, result.stderr
        return result.stderr

    def status(self):
        return json.loads(self.cli("status", "--json"))

    def grains(self, *filters):
        lines = self.cli("query", "--format", "jsonl", *filters).splitlines()
        return [json.loads(line)["grain"] for line in lines]

    def values(self, *filters):
        return [int(grain["object"]) for grain in self.grains(*filters)]

    def enrol(self, name, link=None, *options, **keywords):
        config = self.path / name / "grainlet.json"
        how = ("--plain",) if link == "plain" else ("--link", link or self.url)
        self.cli("device", "add", name, *how, "--config", config, *options, **keywords)
        return config

    def gateway(self, *options, ready=True, **keywords):
        options = options or ("--listen", f"127.0.0.1:{self.port}")
        process = self.start(*self.command("run", "--trust-clock", *options), **keywords)
        if ready:
            process.expect("ready")
        return process

    def mosquitto(self, *settings):
        config = self.path / "mosquitto.conf"
        lines = (
            f"listener {self.port} 127.0.0.1",
            "user root",
            *(settings or ["allow_anonymous true"]),
        )
        config.write_text("\n".join(lines) + "\n")
        process = self.start(program("mosquitto"), "-c", config)
        wait_for(lambda: listens(self.port))
        return process

    def cable(self, *carry):
        return self.closing(Cable(*carry))

    def link(self, kind):
        """Sets up one kind of link. Returns the board's view of it, and the gateway's options."""
        if kind == "serial":
            ends = self.cable().ends
            return f"serial:{ends[1]}", ("--serial", ends[0])
        if kind == "mosquitto":
            self.mosquitto()
            return self.url, ("--broker", self.url)
        if kind == "tls":
            return self.url.replace("mqtt", "mqtts"), ("--listen-tls", f"127.0.0.1:{self.port}")
        return self.url, ("--listen", f"127.0.0.1:{self.port}")

    def board(self, config, source, runtime="micropython", standins=(), preamble=True, **options):
        """Runs a program in which `node` and its sensor `counter` already exist."""
        opening = "import sys, time, grainlet\nnode = grainlet.Node()\n"
        opening += 'counter = node.sensor("n", "counter")\n'
        script = config.with_name("program.py")
        script.write_text((opening if preamble else "") + textwrap.dedent(source))
        folders = [str(STANDINS / name) for name in standins]
        if runtime == "cpython":
            command = [sys.executable, "-u"]
        else:
            command = [program(runtime), "-X", "heapsize=8M"]
            folders += [str(ROOT / "firmware"), ".frozen"]
        paths = dict.fromkeys(("MICROPYPATH", "PYTHONPATH"), ":".join(folders))
        environment = os.environ | paths | options.pop("env", {})
        return self.start(*command, script, cwd=config.parent, env=environment, **options)


def counting(count, first=0, pause_s=0.0):
    """A board's program: record these numbers, waiting for room, and deliver them."""
    return f"""
        for value in range({first}, {first + count}):
            while not counter.record_scaled(value):
                node.poll()
                time.sleep(0.001)
            node.poll()
            {f"time.sleep({pause_s})" if pause_s else ""}
        assert node.flush(60000), node.status()
        print("delivered", node.status())
    """


def number_after(words, text):
    return int(re.search(re.escape(words) + r"\D*(\d+)", text)[1])
