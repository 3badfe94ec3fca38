"""Simulated boards and a gateway, to see the whole at work."""
