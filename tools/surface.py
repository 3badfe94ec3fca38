"""What programs and scripts can depend on: commands, flags, routes and Python names.

It looks only through public doors, so that it describes any release.
"""

import contextlib
import dataclasses
import enum
import inspect
import io
import json
import re
import subprocess
import sys
import tempfile
import typing
import urllib.request
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from grainwire import Store
from grainwire.cli import main

_MODULES = ("grainlet", "grainwire")
_MIRRORS = ("config", "consolidation", "embeddings", "types")


def surface() -> list[str]:
    modules = [*_MODULES, *(f"grainwire.{name}" for name in _MIRRORS)]
    names = (line for module in modules for line in _names(module))
    return sorted({*commands(), *_routes(), *names})


def said(*words: str) -> str:
    """What the command prints before it exits."""
    out = io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(out),
        contextlib.suppress(SystemExit),
    ):
        main(list(words))
    return out.getvalue()


def commands(*words: str) -> Iterator[str]:
    """Each command, and each with every one of its flags."""
    usage, _, rest = said(*words, "--help").partition("\n\n")
    name = " ".join(("grainwire", *words))
    yield name
    for listed in re.findall(r"^  (-\S.*?)(?:  |$)", rest, re.MULTILINE):
        yield from (f"{name} {flag}" for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", listed))
    if re.search(r"(COMMAND|ACTION)\s+\.\.\.", usage):
        for word in re.findall(r"[a-z-]+", said(*words, "?").partition("from")[2].split(")")[0]):
            yield from commands(*words, word)


def _routes() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as data:
        Store(data).close()
        serve = [sys.executable, "-m", "grainwire", "serve", "--http", "127.0.0.1:0"]
        with subprocess.Popen(
            [*serve, "--data", data], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                (url,) = re.findall(r"http://[\d.:]+", server.stdout.readline())  # type: ignore[union-attr]
                with urllib.request.urlopen(f"{url}/openapi.json") as answer:
                    paths = json.load(answer)["paths"]
            finally:
                server.terminate()
    for path, methods in paths.items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            yield from (f"{route} {one['name']}=" for one in operation.get("parameters", ()))


def _names(module_name: str) -> Iterator[str]:
    module = import_module(module_name)
    for name in module.__all__:
        yield from _described(f"{module_name}.{name}", getattr(module, name), follow=True)


def _described(path: str, thing: Any, follow: bool) -> Iterator[str]:
    """With `follow`, also what its methods return, where that is of a class with no public name."""
    yield path
    if inspect.isclass(thing):
        made_for_us = (thing.__doc__ or "").lower().count("made by") or not follow
        pythons_own = issubclass(thing, enum.Enum)  # its parameters differ between versions
        yield from () if made_for_us or pythons_own else _parameters(path, thing)
        fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
        yield from (f"{path}.{field.name}" for field in fields if field.name[0] != "_")
        own = (vars(base) for base in thing.__mro__ if base.__module__.startswith(_MODULES))
        for name in {name for names in own for name in names if name[0] != "_"}:
            yield from _described(f"{path}.{name}", getattr(thing, name), follow)
    elif inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from _parameters(path, thing)
        returned = thing.__annotations__.get("return")
        for kind in (returned, *typing.get_args(returned)) if follow else ():
            if inspect.isclass(kind) and kind.__module__.startswith(_MODULES):
                is_named = kind.__name__ in import_module(kind.__module__.split(".")[0]).__all__
                yield from () if is_named else _described(f"{path}()", kind, follow=False)


def _parameters(path: str, function: Any) -> Iterator[str]:
    with contextlib.suppress(ValueError):  # an exception's class has no signature
        for place, (name, one) in enumerate(inspect.signature(function).parameters.items()):
            if one.kind is one.KEYWORD_ONLY:
                yield f"{path}({name}=)"
            elif one.kind is one.POSITIONAL_OR_KEYWORD and name != "self":
                yield f"{path}({place}: {name})"
