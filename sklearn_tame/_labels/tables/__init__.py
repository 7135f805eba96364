"""The one reader of tables, for all that learns from labels."""
