"""The public classes, one a file, and what they share."""
