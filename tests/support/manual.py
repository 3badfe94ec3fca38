"""Follows a page of the manual as its reader would, block by block, against one real site.

A `console` block has commands after `$ `, each followed by its output. A `python` block continues
the page's earlier ones, and a `text` block straight after it is its output. A `toml` block becomes
the data folder's grainwire.toml. A comment before a block has its marks, with `;` between them:

    file: NAME       the block is saved under that name, and not run
    not run: WHY     it is only parsed
    keeps running    the command has a terminal of its own, until it is typed again
    soon             the command is repeated until it prints what is shown
    numbers vary     any number in the output matches any other
    fails            the command ends with an error
"""

import contextlib
import io
import re
import shlex
import subprocess
import time
from typing import NamedTuple

from markdown_it import MarkdownIt

from grainwire.cli import main
from grainwire.cli.parser import parse
from grainwire.cli.settings import apply
from processes import free_port

from .needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HOME, DATA = "/home/pi", "/home/pi/.local/share/grainwire"  # as the manual shows them
_MARKS = {"file", "not run", "keeps running", "soon", "numbers vary", "fails"}
_TIME_OR_ID = r"\d{4}-\d\d-\d\d(?:[T ][\d:.,]+(?:Z|[+-]\d\d:\d\d)?)?|\b[0-9a-f]{12,}\b"
_NUMBER = r"-?\d+(?:[.,]\d+)*"
_OTHER_HOST = re.compile(r"\w://(?:[^\s/@]*@)?(?!127\.0\.0\.1\b)[\w.-]+(?=[:/?\s'\"]|$)(?!\S*@)")
_PATIENCE_S = 30


class Block(NamedTuple):
    language: str
    text: str
    marks: dict[str, str]
    output: str


def blocks_of(path):
    tokens = MarkdownIt().parse(path.read_text())
    blocks = []
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        if token.type != "fence":
            continue
        comment = before and re.fullmatch(r"\s*<!--(.*)-->\s*", before.content, re.S)
        parts = [mark.partition(":") for mark in comment[1].split(";")] if comment else []
        marks = {name.strip(): value.strip() for name, _, value in parts}
        assert set(marks) <= _MARKS, (path, marks)
        if token.info in ("console", "python", "toml") or "file" in marks:
            output = after.content if after and after.info == "text" else ""
            blocks.append(Block(token.info, token.content, marks, output))
    return blocks


def shows(shown, printed, numbers_vary=False):
    """Whether the lines shown were printed, in order. `...` is anything; times and ids may vary."""

    def plain(text):
        text = re.sub(_TIME_OR_ID, "#", text)
        text = re.sub(_NUMBER, "#", text) if numbers_vary else text
        return [" ".join(line.split()) for line in text.splitlines()]

    lines = iter(plain(printed))
    wanted = [line for line in plain(shown) if line not in ("", "...")]
    patterns = [".*".join(map(re.escape, re.split(r" ?\.\.\. ?", line))) for line in wanted]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


class Page:
    """`swaps` replaces the page's words, such as a host, by the test's own. `names` is Python's."""

    def __init__(self, path, site):
        self.site, self.left = site, blocks_of(path)
        self.names, self.running = {"__name__": "__main__"}, {}
        self.broker, self.http = f"127.0.0.1:{site.port}", f"127.0.0.1:{free_port()}"
        self.swaps = {DATA: site.data, DATA.replace(HOME, "~"): site.data, HOME: site.path}
        for host in ("127.0.0.1", "localhost"):
            self.swaps |= {f"{host}:1883": self.broker, f"{host}:8421": self.http}

    def follow(self, until=None):
        """Goes on to the page's end, or stops before the next block that holds these words."""
        while self.left and not (until and until in self.left[0].text):
            self._follow(self.left.pop(0))
        assert bool(self.left) == bool(until), f"no block holds {until!r}"

    def _swapped(self, text):
        words = "|".join(map(re.escape, sorted(self.swaps, key=len, reverse=True)))
        return re.sub(words, lambda found: str(self.swaps[found[0]]), text)

    def _follow(self, block):
        text, marks = self._swapped(block.text), block.marks
        if block.language == "console":
            for typed, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                self._type(typed.replace("\\\n", " "), shown, marks)
            return
        if "not run" not in marks:
            _stays_here(text)
        if block.language == "python":
            code = compile(text, "the example", "exec")
        if "file" in marks:
            (self.site.path / marks["file"]).write_text(text)
        elif block.language == "toml":
            self._settle(text, keep="not run" not in marks)
        elif "not run" not in marks:
            with contextlib.redirect_stdout(io.StringIO()) as said:
                exec(code, self.names)
            printed = said.getvalue()
            assert shows(self._swapped(block.output), printed, "numbers vary" in marks), printed

    def _settle(self, text, keep):
        self.site.data.mkdir(mode=0o700, exist_ok=True)
        file = self.site.data / "grainwire.toml" if keep else self.site.path / "unused.toml"
        file.write_text(text)
        arguments = ["run", "--config", str(file)]
        apply(parse(arguments), arguments)

    def _type(self, typed, shown, marks):
        if "not run" in marks:
            for arguments in re.findall(r"(?:^|[ /])grainwire ([a-z][^|>&;]*)", typed):
                parse(shlex.split(arguments, comments=True))
            return
        _stays_here(typed)
        # A default port may be another program's. What the page itself gives comes later, and wins.
        typed = re.sub(r"^grainwire (run|serve|demo)\b", rf"\g<0> --http {self.http}", typed)
        typed = re.sub(r"^grainwire run\b", rf"\g<0> --trust-clock --listen {self.broker}", typed)
        process = self._start(typed) if "keeps running" in marks else None
        deadline = time.monotonic() + (_PATIENCE_S if process or "soon" in marks else 0)
        while True:
            code, printed = (process.popen.poll(), process.output) if process else _run(typed)
            if bool(code) == ("fails" in marks) and shows(shown, printed, "numbers vary" in marks):
                return
            assert time.monotonic() < deadline, f"$ {typed}\n{printed}\n(exit code {code})"
            time.sleep(0.1)

    def _start(self, typed):
        name = " ".join(typed.split()[:2])
        if name in self.running:
            self.running[name].popen.terminate()
            self.running[name].popen.wait(_PATIENCE_S)
        self.running[name] = self.site.start("bash", "-c", f"exec {typed}")
        return self.running[name]


def _stays_here(text):
    assert not _OTHER_HOST.search(text), f"swap this host for a server of the test's own: {text}"


def _run(typed):
    """In this process, which is far quicker, unless the line needs a shell."""
    if not typed.startswith("grainwire ") or re.search(r"[|<>$~*&;]", typed):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        done = subprocess.run(["bash", "-o", "pipefail", "-c", typed], text=True, **streams)
        return done.returncode, done.stdout
    said = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        code = main(shlex.split(typed, comments=True)[1:])
    return code, said.buffer.getvalue().decode()
