"""The Open Memory Specification's format, with no I/O."""
