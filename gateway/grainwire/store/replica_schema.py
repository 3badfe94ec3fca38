"""The tables that a gateway keeps for its hub."""

TABLES = ""
