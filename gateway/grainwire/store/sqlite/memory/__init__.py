"""The memory's index on SQLite, derived from its grains."""
