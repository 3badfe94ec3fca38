"""What a running gateway sends on: Home Assistant's topics, JSON topics, and rules' reports."""
