"""The three transformers, and their base."""
