"""The fitted spectrum, and everything that computes it."""
