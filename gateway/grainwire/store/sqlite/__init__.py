"""A gateway's own store: a data folder, with one SQLite database."""
