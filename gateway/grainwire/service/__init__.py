"""The running gateway, and what it says of itself."""
