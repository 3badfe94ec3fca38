"""Programs and data from outside the project."""

import os

import pytest

import programs

ROOT = programs.ROOT


def program(name):
    path = programs.find(name)
    if path is None:
        absent = pytest.fail if os.environ.get("GRAINWIRE_NEED_PROGRAMS") else pytest.skip
        absent(f"{name} is not installed; docs/development.md says where it comes from")
    return str(path)


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the outside test data ../shared/data/{name} is not here")
    return path
