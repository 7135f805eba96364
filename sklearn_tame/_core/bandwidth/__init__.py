"""The bandwidth rules, and the neighbor distances that they read."""
