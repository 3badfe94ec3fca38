"""A logger's CSV. `layout` finds the table, and `table` reads it with the help of the rest."""
