"""What a config can say, and how it is checked."""
