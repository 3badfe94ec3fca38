"""What the memory keeps of a grain, how it scores it, and what it asks of a database."""
