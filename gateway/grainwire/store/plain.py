"""A program's values as a grain can hold them."""

from collections.abc import Mapping
from typing import Any


def plain(value: Any, depth: int = 0) -> Any:
    """With NumPy's arrays as lists, and a goal, an observation or the like as its address."""
    if isinstance(getattr(value, "address", None), str):
        return value.address
    if depth > 32:  # too deep for a grain, which will say so
        return value
    if isinstance(value, Mapping):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if getattr(value, "dtype", None) == "float32" and getattr(value, "shape", None) == ():
        return float(str(value))  # 4.8, where widening gives 4.800000190734863
    return value.tolist() if hasattr(value, "tolist") else value
