"""The eigenproblem on all distinct rows."""
