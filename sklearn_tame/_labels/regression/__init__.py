"""Ridge regression in a basis, for the supervised map and both learners."""
