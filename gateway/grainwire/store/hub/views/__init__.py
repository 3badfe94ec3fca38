"""Series, the live feed and the memory's index, on a hub."""
