"""The libraries that only some formats need."""

from importlib import import_module
from typing import Any

from ..oms.errors import GrainwireError


def library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        name = module.partition(".")[0]
        raise GrainwireError(
            f"this needs {name}: `pip install {name}`, or install grainwire's `{extra}` extra"
        ) from None
