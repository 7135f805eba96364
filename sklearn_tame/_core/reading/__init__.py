"""The one reader of X as numbers, and the one reader of y."""
