"""The bandwidth rules, and the survey of neighbour distances that they read."""
