"""A lived-in store, damaged in every way that a card might, and what the commands make of it."""
