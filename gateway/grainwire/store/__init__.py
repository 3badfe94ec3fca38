"""What the gateway keeps on disk. All SQL is in this package."""
