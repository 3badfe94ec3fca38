"""Putting the library and a key on a board, and the gateway on its host."""
