"""Training data: validation, duplicates, and passes over chunks of rows."""
