"""Programs and data from outside the project."""

import importlib.util
import os

import pytest

import programs
from grainwire import ModelError
from grainwire.embeddings import MiniLMProvider

ROOT = programs.ROOT


def absent(reason):
    """In CI nothing may be missing."""
    (pytest.fail if os.environ.get("GRAINWIRE_NEED_PROGRAMS") else pytest.skip)(reason)


def program(name):
    if (path := programs.find(name)) is None:
        absent(f"{name} is not installed; docs/development/testing.md says where it comes from")
    return str(path)


def library(name):
    if not importlib.util.find_spec(name):
        absent(f"{name} is not installed; it comes with the `dev` extra")
    return importlib.import_module(name)


def minilm():
    try:
        return MiniLMProvider(threads=1)
    except ModelError as error:
        return absent(str(error))


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the outside test data ../shared/data/{name} is not here")
    return path
