"""Times as people type and read them."""

from ..store.times import format_time, parse_time

__all__ = ["format_time", "parse_time"]
