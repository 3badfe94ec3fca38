"""The robot's memory: what, where and when, with tools for a language model."""


def __getattr__(name: str) -> object:
    """Programs written for eMEM may import the class from here."""
    if name != "SpatioTemporalMemory":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .memory import SpatioTemporalMemory

    return SpatioTemporalMemory
