"""Other makers' devices. They send no grains, so the gateway makes grains of what they do send."""
