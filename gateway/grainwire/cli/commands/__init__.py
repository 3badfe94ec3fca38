"""A file for each group of commands, with their options, examples and handlers."""
