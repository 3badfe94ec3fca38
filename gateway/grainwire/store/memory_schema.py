"""The tables derived from the memory's grains."""

TABLES = ""
