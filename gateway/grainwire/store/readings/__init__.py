"""Boards' readings: their segments, their order, and their numbers over time."""
