"""Learning from labels: the reader of raw tables, and regression."""
