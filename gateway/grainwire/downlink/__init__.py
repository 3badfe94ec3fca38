"""Talking back to boards: commands, settings, logs and updates, as state machines."""
