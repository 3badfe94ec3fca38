"""The memory's settings, where eMEM keeps them. This module is public."""

from .memory.config import SpatioTemporalMemoryConfig

__all__ = ["SpatioTemporalMemoryConfig"]
