"""The tables of missions and their content."""

TABLES = ""
