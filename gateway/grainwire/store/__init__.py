"""What is stored, and the rules for it. The SQL is in `sqlite/` and `postgres/` alone."""
