"""CircuitPython 9 and 10."""
