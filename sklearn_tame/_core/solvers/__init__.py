"""Three ways to find the eigenpairs, the choice among them, and its check."""
