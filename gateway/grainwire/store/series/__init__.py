"""Sensors' readings as numbers over time."""
