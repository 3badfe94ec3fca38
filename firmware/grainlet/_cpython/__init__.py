"""CPython: Linux boards with Blinka, and desktops."""
